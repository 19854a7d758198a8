"""The words that IFBench's instructions count."""


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


CONJUNCTIONS = word_set("and but for nor or so yet")
# The prompts list these fifty.
NAMES = word_set(
    """Abigail Alexander Amelia Andrew Aria Audrey Ava Benjamin Charlotte Chloe Christopher Claire Daniel David Elijah
    Ella Emma Ethan Gabriel Grace Hannah Harper Isabella Jackson Jacob Jonathan Joseph Layla Leo Liam Lily Lucas Mason
    Matthew Mia Nathan Nicholas Noah Nora Olivia Owen Penelope Ryan Samuel Scarlett Sophia Stella Thomas Victoria Zoe"""
)
_COMMON_PRONOUNS = word_set(
    """all any both each he her hers herself him himself his i it its itself me my myself our ours ourselves she some
    that their theirs them themselves these they this those we what which who whom you your yours yourself yourselves"""
)
PRONOUNS = _COMMON_PRONOUNS | word_set(
    """anybody anyone anything either everybody everyone everything mine neither nobody none nothing somebody someone
    something us whatever whichever whoever whomever whose"""
)
# Words are cut at an apostrophe, so the halves of contractions are here.
STOP_WORDS = _COMMON_PRONOUNS | word_set(
    """a about above after again against am an and are as at be because been before being below between but by can did
    do does doing down during few for from further had has have having here how if in into is just more most no nor not
    now of off on once only or other out over own same should so such than the then there through to too under until up
    very was were when where while why will with
    ain aren couldn d didn doesn don hadn hasn haven isn ll m ma mightn mustn needn o re s shan shouldn t ve wasn weren
    won wouldn y"""
)
