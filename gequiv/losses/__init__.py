"""The named losses, and the terms of any loss on any tree of outputs."""
