"""Whether a response starts with a verb: by a list of common verbs, or by NLTK's tagger as IFBench does it."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from c3.errors import SetupError
from c3.verifiers.ifeval.ifbench.vocabulary import word_set
from c3.verifiers.ifeval.tokens import treebank_tokens

if TYPE_CHECKING:
    from nltk.tag import PerceptronTagger

# Words that more often open a response as a noun, such as Answer, Title, Note and Step, are left out.
_VERBS = word_set(
    """accept access accomplish achieve acknowledge acquire activate adapt add address adjust admire admit adopt advise
    agree aim allow alter analyse analyze announce anticipate appear apply appreciate approach argue arise arrange
    arrive ask assemble assess assign assist assume attach attempt attend avoid awaken bake base be bear beat become
    begin behold believe bend beware bind blend blow boil boost borrow break breathe bring browse build burn buy
    calculate call capture carry catch celebrate change chase check cherish choose chop clarify classify clean click
    climb close collaborate collect combine come commit communicate compare compile complete compose compute conclude
    conduct configure confirm connect consider construct consult contemplate continue contribute convert convey cook
    count cover craft create cultivate cut dance dare decide declare decrease dedicate defend define delete deliver
    delve demonstrate depend deploy derive describe detect determine develop devise differentiate dig discover discuss
    distinguish distribute dive divide do download draw dream drink drive drop earn eat edit educate elaborate elevate
    eliminate embark embrace emerge emphasize employ empower enable encourage engage enhance enjoy ensure enter envision
    equip escape establish estimate evaluate examine execute exist expand expect experience explain explore express
    extend extract face fall feed feel fetch fight fill find finish fix fly focus fold follow forget forgive formulate
    foster gain gather gaze generate get give go grab grasp greet grow guess handle hang happen harness have hear help
    hide highlight hire hold hurry identify ignite ignore illustrate imagine immerse implement import improve include
    incorporate increase indulge inform initialize initiate insert inspect inspire install integrate interpret introduce
    invent invest investigate invite involve isolate join jump justify keep know launch lay lead lean leap learn leave
    lend let leverage lift listen live load locate look lose love maintain make manage marvel maximize measure meet
    mention merge minimize mix modify monitor move multiply navigate need negotiate notice nurture observe obtain offer
    open operate optimize organise organize outline overcome paint participate pass pause pay perform persuade pick
    picture place plan play plug plunge ponder pour practice predict prefer preheat prepare present preserve press
    pretend prevent print prioritize proceed produce promote propose protect prove provide publish pull pursue push put
    raise reach read realize rearrange recall receive recognize recommend reduce refer refine reflect refuse regard
    reject relax release rely remain remember remind remove repeat rephrase replace represent require reset resist
    resolve respond restart restore retrieve return reveal revise rewrite ride rise roll run save savor say scan search
    see seek seem seize select sell send separate serve set settle shake share shine show simplify sing sit skip sleep
    slice solve sort speak specify spend split spread stand start stay steer stick stir stop streamline strengthen
    stretch strive study submit substitute subtract suggest summarise summarize support suppose swim switch tackle take
    talk taste teach tell thank think throw touch train transform translate travel treat trust try turn uncover
    understand unleash unlock unravel unveil update upgrade use utilize validate venture verify visit visualize wait
    wake walk wander want wash watch wear weave weigh whisk whisper win wish witness wonder work wrap write"""
)
_IRREGULAR = word_set(
    """am are been began begun born bought broke broken brought built came caught chose chosen did does done drawn drew
    driven felt flew found gave given gone got grew grown had has heard held hidden is kept knew known led lost made met
    paid ran said sat saw seen sent shown sold spoke stood taken taught told took understood was went were written
    wrote"""
)


def starts_with_verb(text: str) -> bool:
    word = "".join(_opening(text)[:1]).lower()
    stems = {word.removesuffix(ending) for ending in ("ing", "ed") if word.endswith(ending)}
    # As in walking, making, running and tried.
    forms = {form for stem in stems if len(stem) > 1 for form in (stem, f"{stem}e", _undoubled(stem))}
    return word in _IRREGULAR or not _VERBS.isdisjoint({word, *forms})


def _undoubled(stem: str) -> str:
    return f"{stem[:-1]}y" if stem[-1] == "i" else stem[:-1] if stem[-1] == stem[-2] else stem


def starts_with_tagged_verb(text: str) -> bool:
    return any(tag.startswith("VB") for _, tag in load_tagger().tag(_opening(text))[:1])


def _opening(text: str) -> list[str]:
    """The tagger looks two tokens ahead."""
    return treebank_tokens(text.lstrip()[:500])[:3]


@functools.cache
def load_tagger() -> PerceptronTagger:
    try:
        from nltk.tag import PerceptronTagger

        return PerceptronTagger()
    except (ImportError, LookupError):
        raise SetupError(
            "the option nltk_tagger needs NLTK and its tagger on every machine that judges. Run `pip install nltk` "
            "and `python -m nltk.downloader averaged_perceptron_tagger_eng`, or drop the option"
        ) from None
