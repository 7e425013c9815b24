"""The ViT-V-Net scan encoder, its pretraining and its embeddings."""
