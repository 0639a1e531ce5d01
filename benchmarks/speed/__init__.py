"""What an update costs in time and memory, beside Adam's."""
