"""The phrase tagger's recipe: fine-tune a teacher, distil it into a small student, and calibrate its score."""

import random
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from figpoint.captions.mentions import find_mentions
from figpoint.captions.sentences import normalize_spaces
from figpoint.captions.tagger import MODEL_NAME, TOKENIZER_NAME
from training.captions.augmentation import augment_examples, insert_typed_phrases, remove_mentions
from training.captions.calibration import PredictionTable, calibrate_scores
from training.captions.examples import Example, read_figure_rows, read_labelled_examples
from training.captions.fitting import EncodedExamples, export_tagger, fit_tagger, predict_candidates
from training.captions.network import PhraseTagger, build_tokenizer
from training.captions.unlabelled import generate_unlabelled_examples
from training.core.calibration import write_calibration
from training.core.options import TrainingOptions
from training.datasets.rows import Row, compute_fold, load_or_compute, read_train_rows

FOLD_COUNT = 4  # the articles of one fold of the figures validate and calibrate; it contains the common held-out fold
TEACHER_ID, STUDENT_ID = "sentence-transformers/all-MiniLM-L12-v2", "sentence-transformers/all-MiniLM-L6-v2"
TEACHER_LAYER_COUNT, TEACHER_STEP_COUNT, TEACHER_LEARNING_RATE = 12, 720, 1e-4
LAYER_COUNT, SHARED_LAYER_COUNT, LEARNING_RATE = 4, 1, 2e-4
UNPRUNED_STEP_COUNT, PRUNED_STEP_COUNT = 500, 1500
NEURON_COUNT = 640  # of the 1,536 in each feed-forward block
PRUNING_SAMPLE_COUNT = 200
BATCH_SIZE = 20
UNLABELLED_COUNT = 12_000
UNLABELLED_SETS = ("outlines", "clean")  # whose captions have no labels

type Encoder = Callable[[Sequence[Example]], EncodedExamples]


def run_recipe(options: TrainingOptions) -> None:
    """Write the tagger, its tokenizer and its calibration."""
    held_out_rows = [
        row
        for row in read_figure_rows(options.data_directory)
        if row.get("arrows") and compute_fold(row["article"], FOLD_COUNT) == 0
    ]
    held_out_articles = {row["article"] for row in held_out_rows}
    labelled = read_labelled_examples(options.data_directory)
    held_out = [example for example in labelled if example.article in held_out_articles]
    training = [example for example in labelled if example.article not in held_out_articles]
    captions = [
        normalize_spaces(row["caption"])
        for name in UNLABELLED_SETS
        for row in read_train_rows(options.data_directory, name)
        if row["article"] not in held_out_articles
    ]
    tokenizer, original_ids = build_tokenizer(STUDENT_ID, {*captions, *(example.text for example in labelled)})
    encode = partial(EncodedExamples, tokenizer=tokenizer, device=options.device)
    augmented = augment_examples(training, random.Random(0))
    texts = [*captions, *dict.fromkeys(example.text[slice(*example.window)] for example in training)]

    def label_examples() -> list[Example]:
        teacher = PhraseTagger(TEACHER_ID, original_ids, TEACHER_LAYER_COUNT, 0).to(options.device)
        fit_tagger(
            teacher,
            encode(augmented),
            encode(held_out),
            batch_size=BATCH_SIZE,
            step_count=options.scale_count(TEACHER_STEP_COUNT),
            learning_rate=TEACHER_LEARNING_RATE,
            checkpoint=options.run_directory / "teacher.pt",
        )
        examples = generate_unlabelled_examples(texts, options.scale_count(UNLABELLED_COUNT))
        predictions = predict_candidates(teacher, encode(examples))
        return [example._replace(targets=targets) for example, targets in zip(examples, predictions, strict=True)]

    pseudo_labelled = load_or_compute(options.run_directory / "teacher_labels.pickle", label_examples)
    data = encode([*pseudo_labelled, *pseudo_labelled, *augmented, *insert_typed_phrases(training, random.Random(0))])
    student = train_student(options, original_ids, data, encode(held_out))
    predictions = predict_held_out(student, encode, held_out_rows, held_out)
    export_tagger(student, data, options.model_directory / f"{MODEL_NAME}.onnx")
    tokenizer.save(str(options.model_directory / TOKENIZER_NAME), pretty=False)
    calibration = calibrate_scores(held_out_rows[: options.scale_count(len(held_out_rows))], predictions)
    write_calibration(options.model_directory / f"{MODEL_NAME}.json", calibration)


def train_student(
    options: TrainingOptions, original_ids: list[int], data: EncodedExamples, held_out: EncodedExamples
) -> PhraseTagger:
    """Fine-tune the student on `data`, prune it, and train it further."""
    student = PhraseTagger(STUDENT_ID, original_ids, LAYER_COUNT, SHARED_LAYER_COUNT).to(options.device)
    fit = partial(fit_tagger, student, data, held_out, batch_size=BATCH_SIZE, learning_rate=LEARNING_RATE)
    fit(step_count=options.scale_count(UNPRUNED_STEP_COUNT), checkpoint=options.run_directory / "unpruned.pt")
    indexes = np.random.default_rng(0).integers(len(data.examples), size=(options.scale_count(PRUNING_SAMPLE_COUNT), 1))
    student.prune_neurons(map(data.select_inputs, indexes), NEURON_COUNT)
    fit(step_count=options.scale_count(PRUNED_STEP_COUNT), checkpoint=options.run_directory / "pruned.pt", seed=1)
    return student


def predict_held_out(
    model: PhraseTagger, encode: Encoder, rows: Sequence[Row], examples: Sequence[Example]
) -> PredictionTable:
    """Return the candidates for each mention in the captions of `rows`, and for `examples` without their mentions."""
    queries = [
        Example(text, mention.window, mention.anchor)
        for text in (normalize_spaces(row["caption"]) for row in rows)
        for mention in find_mentions(text)
    ]
    queries += remove_mentions(examples)
    keys = [(query.text, query.anchor) for query in queries]
    return dict(zip(keys, predict_candidates(model, encode(queries)), strict=True))
