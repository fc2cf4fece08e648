"""Fields that both methods add to their panels and regions: modality, concepts and embeddings."""
