"""RLlib's `components` and `not_components` arguments."""

from collections.abc import Collection

from dmfg_rllib.errors import unknown

Names = str | Collection[str] | None


def chosen(
    known: Collection[str], components: Names, not_components: Names = None, what: str = "component"
) -> list[str]:
    """Those of `known` that are asked for. RLlib would pass over a name that it does not know."""
    wanted, unwanted = (
        [each] if isinstance(each, str) else list(each)
        for each in (known if components is None else components, not_components or ())
    )
    for name in (*wanted, *unwanted):
        if name not in known:
            raise unknown(what, name, known)
    return [name for name in wanted if name not in unwanted]
