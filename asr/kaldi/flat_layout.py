"""Support for older Vosk models, which have a flat directory and no model.conf."""

from pathlib import Path

_FILES_BY_DIRECTORY = {
    "am": ("final.mdl", "global_cmvn.stats"),
    "conf": ("mfcc.conf", "fbank.conf", "pitch.conf"),
    "graph": ("HCLG.fst", "HCLr.fst", "Gr.fst", "disambig_tid.int", "words.txt"),
    "graph/phones": ("word_boundary.int",),
    ".": ("ivector", "rescore", "rnnlm"),
}
_SETTINGS = """\
--max-active=7000
--beam=13.0
--lattice-beam=6.0
--acoustic-scale=1.0
--frame-subsampling-factor=3
--endpoint.silence-phones=1:2:3:4:5:6:7:8:9:10
"""
"""Vosk's built-in options for a flat model."""


def link_flat_model(directory: Path, model: Path) -> Path:
    """Link the files of `model` into `directory` in the standard layout, and return it."""
    for subdirectory, names in _FILES_BY_DIRECTORY.items():
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
        for name in names:
            if (model / name).exists():
                (directory / subdirectory / name).symlink_to(model / name)
    (directory / "conf/model.conf").write_text(_SETTINGS)
    return directory
