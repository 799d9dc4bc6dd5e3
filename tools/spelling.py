"""Names that differ only in letter case, Unicode form or a final full stop are one."""

from collections.abc import Iterable

from worktop.service.tables import Spellings


def usual_spellings(names: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each of `names`, the spelling that is `known`, or else the commonest."""
    spellings, known = Spellings(), list(known)
    keys = {name: spellings.add(name) for name in names}
    fixed = {spellings.add(name): name for name in known}
    return {
        name: name if name in known else fixed.get(key) or spellings.usual(key) for name, key in keys.items()
    }
