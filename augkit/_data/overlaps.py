"""From a listing to three splits that keep copies and groups whole, with remarks on them."""

import os
from collections import Counter
from dataclasses import replace

import numpy as np

from augkit._data import splitting
from augkit._data.listing import Listing, a_few, text
from augkit._data.splitting import SPLITS, TEST, TRAIN, VAL

LEFT_OUT = -1


def split_up(listing: Listing, copies: np.ndarray, seed: int) -> Listing:
    """The listing with all three splits, and with its `units` and `for_verdict` marked."""
    given, labels = listing.splits.copy(), listing.labels
    units = splitting.find_units(copies, listing.groups)
    notes = [*listing.notes, *label_notes(listing, copies)]
    missing = [split for split in (TEST, VAL) if split not in given]
    for ours, theirs in [(VAL, TEST), (VAL, TRAIN), (TEST, TRAIN)]:
        shared = (given == ours) & np.isin(units, units[given == theirs])
        if shared.any():
            notes.append(
                f"{shared.sum():,} {SPLITS[ours]} images have a copy or a group in "
                + f"{SPLITS[theirs]}, "
                + ("and are left out of val" if ours == VAL else "and are kept as given")
                + f": {a_few(names_of(listing, np.flatnonzero(shared)), 3)}"
            )
        if ours == VAL:  # a search scores on these, and must see neither test nor training images
            given[shared] = LEFT_OUT
    if (given == LEFT_OUT).sum() > (given == VAL).sum():
        missing.append(VAL)
    splits, small = splitting.complete(given, labels, units, missing, seed)
    if lacking := [SPLITS[split] for split in missing if split not in splits]:
        raise ValueError(
            f"every class is too small to split: to cut {' and '.join(lacking)} from it, one needs "
            "4 distinct images (or groups) that no other split holds. Add some, or give all splits"
        )
    if missing:
        made = " and ".join(SPLITS[split] for split in sorted(missing))
        notes.append(f"{made} cut from the training images with split_seed={seed}")
        if repeats := len(copies) - len(np.unique(copies)):
            notes.append(f"{repeats:,} image(s) are copies of others, and no cut parts them")
    if small:
        names = a_few([listing.class_names[label] for label in small])
        notes.append(f"too small to split, so only trained on and never scored: {names}")
    for_verdict, val = np.zeros(len(labels), dtype=bool), splits == VAL
    for_verdict[val] = splitting.halve(labels[val], units[val], seed)
    listing = replace(listing, splits=splits, notes=notes, val_given=VAL not in missing)
    return replace(listing, units=units, for_verdict=for_verdict)


def label_notes(listing: Listing, copies: np.ndarray) -> list[str]:
    notes, names, labels = [], listing.class_names, listing.labels
    first_label = labels[np.unique(copies, return_index=True)[1]]
    disputed = np.flatnonzero(np.isin(copies, copies[labels != first_label[copies]]))
    if cases := splitting.grouped(disputed, copies):
        shown = []
        for rows in cases:
            rows = rows[np.unique(labels[rows], return_index=True)[1]]
            pairs = zip(names_of(listing, rows), labels[rows], strict=True)
            shown.append(a_few([f"{name} ({names[label]})" for name, label in pairs], 3, " = "))
        notes.append(f"{len(cases):,} image(s) under two labels: {a_few(shown, 5, '; ')}")
    lower = Counter(name.lower() for name in names)
    if twins := [name for name in names if lower[name.lower()] > 1]:
        notes.append(f"separate classes that differ only in letter case: {a_few(twins)}")
    return notes


def names_of(listing: Listing, rows: np.ndarray) -> list[str]:
    """The end of a file's path, or else an image's number among all the splits."""
    items = [(row, listing.items[row]) for row in rows]
    return [
        text("/".join(x.split(os.sep)[-3:])) if isinstance(x, str) else f"image {n}"
        for n, x in items
    ]
