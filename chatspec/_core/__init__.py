"""What the layers share among themselves. Nothing here is for users."""
