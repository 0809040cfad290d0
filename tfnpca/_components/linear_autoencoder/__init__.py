"""What `PCAAutoencoder` trains, and the model that it gives."""
