"""Keys and checkpoints as a person kept them: in a file, a mail or a form."""

from foureyes.errors import Invalid
from ledger import signed_note
from ledger.checkpoint import Checkpoint as Checkpoint
from ledger.signed_note import BadNote as BadNote
from ledger.signed_note import VerifierKey as VerifierKey

SIGNATURE_BYTES = 64


def kept_checkpoint(text: str, source: str = "`checkpoint`") -> str:
    """The note, without the line ends and spaces that were put around its lines."""
    note = "".join(f"{line.strip()}\n" for line in text.strip().splitlines())
    try:
        Checkpoint.parse(note)
        if all(len(each[2]) < SIGNATURE_BYTES for each in signed_note.split(note)[1]):
            raise BadNote("its signature is cut short")
    except BadNote as error:
        raise Invalid(
            "bad_checkpoint",
            f"{source} is no checkpoint: {error}. Give all that `foureyes checkpoint` printed.",
        ) from None
    return note
