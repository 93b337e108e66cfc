"""PatchMix: grid masks, the patch loss, guides, the genetic search and its fitness."""
