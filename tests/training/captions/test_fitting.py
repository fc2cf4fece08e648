import numpy as np
import onnxruntime
import pytest

from figpoint.captions.tagger import TOKENIZER_NAME
from figpoint.models import locate_model_file

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tokenizers import Tokenizer  # noqa: E402

from training.captions.examples import parse_written_line  # noqa: E402
from training.captions.fitting import EncodedExamples, export_tagger, fit_tagger, predict_candidates  # noqa: E402
from training.captions.network import AnchorEmbedding, PhraseTagger  # noqa: E402


def test_a_tagger_learns_its_examples_and_keeps_them_when_exported(tmp_path, monkeypatch):
    tokenizer = Tokenizer.from_file(str(locate_model_file(TOKENIZER_NAME)))
    token_count = tokenizer.get_vocab_size()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=token_count, hidden_size=32, num_hidden_layers=2, num_attention_heads=4, intermediate_size=64
    )
    transformers.BertModel(config).save_pretrained(tmp_path / "all-MiniLM-L6-v2")
    monkeypatch.setenv("FIGPOINT_PRETRAINED_DIRECTORY", str(tmp_path))
    examples = [*parse_written_line("A «renal cyst» (arrow)."), *parse_written_line("The arrow marks a «stone».")]
    data = EncodedExamples(examples, tokenizer, "cpu")
    model = PhraseTagger("all-MiniLM-L6-v2", list(range(token_count)), layer_count=2, shared_layer_count=1)
    model.prune_neurons([data.select_inputs(np.arange(2))], 48)

    fit_tagger(
        model,
        data,
        data,
        batch_size=8,
        step_count=40,
        learning_rate=1e-2,
        checkpoint=tmp_path / "tagger.pt",
    )
    export_tagger(model, data, tmp_path / "tagger.onnx")

    predicted_spans = [candidates[0].span for candidates in predict_candidates(model, data)]
    assert predicted_spans == [example.targets[0].span for example in examples]
    inputs = data.select_inputs(np.arange(1))
    feeds = dict(zip(("token_ids", "token_classes", "anchor_masks"), inputs, strict=True))
    session = onnxruntime.InferenceSession(tmp_path / "tagger.onnx")
    log_probabilities, _ = session.run(None, {name: value.numpy() for name, value in feeds.items()})
    assert log_probabilities.argmax(1).tolist() == model(*inputs)[0].argmax(1).tolist()


def test_the_anchor_embedding_depends_only_on_the_offset_from_the_anchor():
    masks = torch.tensor([[0.0, 0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 0, 0, 0]])
    first, shifted, absent = AnchorEmbedding(8)(masks)
    assert torch.allclose(first[:-1], shifted[1:])
    assert len(first.unique(dim=0)) == 6  # the anchor's two tokens are equal
    assert not absent.any()
