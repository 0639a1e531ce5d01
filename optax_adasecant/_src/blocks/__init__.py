"""What a block is; trainable leaves, dtypes, safe arithmetic and compiler hints."""
