"""The wording with which a response chooses an option, doubts it or offers another, in plain text."""

import re

_ADVERBS = r"(?:[\s:,>]|- |\b(?:[a-z]+ly|therefore|thus|then|hence|indeed|still|most|either|just|in fact)\b){0,30}+"
STATEMENT = re.compile(
    r"(?i)(?:(?:\banswer|final_answer|\b(?:correct|right|best|final|my|likely|appropriate|accurate|closest) "
    r"(?:option|choice|letter|response|one|statement|match))(?: (?:choice|option|letter))?"
    r"(?: (?:to|for) (?:the|this|your) (?:question|problem)| here)?(?:,? (?:therefore|then),?)?"
    r"(?: (?:is|(?:should|must|would|will|has to|seems to|appears to) be)\b|'? ?[:=]|(?= ?\n)| [-—–] )"
    r"|\bchang(?:e|ing) my (?:answer|choice) to\b"
    r"|\bI(?:'ll|'d| will| would|'m| am)? (?:choose|pick|select|go(?:ing)? with|say)\b|(?<!#)####(?= ?\w\s*\Z)"
    rf"|(?m:^)(?:option|choice) ?:|答案[是为:]|故选){_ADVERBS}"
)
CONCLUSION = re.compile(
    r"(?i)(?:\b(?:is|are|was|must be|should be|so|thus|therefore|hence|leaves(?: us with)?|leaving|gives|get|matches"
    rf"|corresponds to|answer|make that|meant?|correction|wait|no|actually)\b|'s|[=→]){_ADVERBS}"
)
VERDICT = re.compile(
    r"(?i)[ )]*+(?:(?:is|must be|seems|would be) (?:\w+ly |therefore |indeed )?(?:the )?(?:only |most )?"
    r"(?:correct|right|best|answer|only (?:one|option|choice)(?! that is (?:not|wrong)))\b"
    r"(?! (?:only|if|about|in|that|for|when)\b|\?)"
    r"|(?:fits|works)(?=[.!]|\Z)|[.:—–-]? ?\(?(?:correct[.!)]* ?(?:\n|\Z)|[✓✔✅]))"
)
LABEL_START = re.compile(r"(?<![\w'.-])(?:(?:[Oo]ption|[Cc]hoice) )?\(?[A-Z]\b|(?m:^)(?=\w)")
LINE_START = re.compile(r"(?m)^[ #>•-]*+(?=\S)")
LINE_END = re.compile(r"[ .!)\]。]*+(?:\n|\Z)")
SENTENCE_END = re.compile(r"[ )\]]*+(?:[.!。](?!\w)|\n|\Z|,? ?(?:because|since|which|as)\b)")
SUPPOSES = re.compile(
    r"(?i)(?:\b(?:if|whether|suppose|assume|unless|(?:n't|not|might|may|could) (?:think|say|believe)|many think"
    r"|wrong|incorrect|tempting|previous|earlier|first|initial)(?: \w+){0,3}"
    r"|\be\.g\.,?|\bfor example[,:]?|\bnot|\bnor) \Z"
)
DENIED = re.compile(r"(?i)[ )]*+(?:\?|(?:is|was|would be) (?:wrong|incorrect|not\b)|isn't\b|can(?:not|'t) be\b)")
OR = re.compile(
    r"(?i)(?:[\s,;.?()\]—-]{0,30}+(?:\b(?:or(?! rather)|and/or|vs\b\.?|versus|unless)(?!\w)|/|或者?)"
    r"|[ ,;(]++(?=maybe|perhaps|possibly))"
    r"(?:[\s,:]|\b(?:maybe|perhaps|possibly|else|even|also|it|is|could|might|may|be)\b|'s){0,30}+"
)
AND = re.compile(r"(?i)[ )\]]*+(?:\n|[,;&+|、.]? ?(?:and\b|as well as\b)?)")
ITEM_END = re.compile(
    r"[ )\]]*+(?:[.,;&/|、\n]|\Z|and\b|or\b|(?:are|both) (?:both |all )?(?:correct|right)|\(?[A-Z]\b)"
)
GUESS = re.compile(
    r"(?i)\b(?:maybe|perhaps|possibly|alternatively|otherwise|(?:could|might|may) (?:\w+ )?be|can also be"
    r"|(?:another|other|second) (?:possible )?(?:answer|possibility|guess))\b(?:[ ,:]|\b(?:it|is|the answer)\b|'s)*+"
)
ALSO = re.compile(
    r"(?i)[ )]*+(?:(?:is|seems|(?:could|might|may|would|can)(?: also)? be) (?:also|equally|just as) "
    r"(?:correct|right|possible|plausible|valid|likely|acceptable)|(?:could|might|may) (?:also )?"
    r"(?:be (?:correct|right|the answer)|work)|also works|is (?:correct|right|possible|plausible) (?:too|as well)"
    r"|if\b[^,\n]*(?:\.|\Z))"
)
OR_NO_OPTION = re.compile(r"[ ,)]*+or (?:(?:none|neither|something|some other)\b|\(?[A-Z]\)?(?:\.|\n|\Z))")
NO_OPTION = re.compile(
    r"[ (\[]*+(?:(?i:(?:none|neither|all)(?: of (?:the above|these|them|those|the (?:\w+ )?(?:options|choices)))?"
    r"(?: (?:options|choices))?|not (?:listed|given|among (?:them|the \w+))|no (?:option|answer)|unknown"
    r"|cannot be determined|I (?:don't|do not) know)|[A-Z])[ )\]]*+(?:[.!](?!\w)|\n|\Z)"
)
COUNTERFACTUAL = re.compile(r"(?i)\b(?:if|had|without)\b[^.\n]* would be\b[^.\n]*\Z")
CHANGES = re.compile(r"(?i)chang(?:e|ing) my")
NEGATION = re.compile(r"(?i)\b(?:not|no|never|wrong|incorrect|out|unlikely|maybe|or)\b|n't|\?")
OR_BEFORE = re.compile(r"(?i)(?<![\w'])(\(?\w[^\s,]*?),? or (?:maybe |perhaps )?\Z")
