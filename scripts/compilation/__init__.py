"""Compile gequiv for accelerators that this machine lacks, and check what the compiler made."""
