"""What each mechanism of our rule earns."""
