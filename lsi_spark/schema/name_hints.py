"""What a column's name suggests that it holds. It is a hint only: `evidence.py` weighs it against the values."""

import re
from enum import Enum, auto


class Hint(Enum):
    NOTHING = auto()
    FORM_KEY = auto()  # says which form, event or repeat a row is
    PERSONAL = auto()  # a person's name or address
    OWN_ID = auto()  # of a person or one of their records, so that no other row's can stand in for it
    ID = auto()  # of a record or of a kind: site_id
    SERIAL = auto()  # an id if its values are long, and otherwise a count: nhs_number, but visit_number
    RECORD = auto()  # an id if its values are spread evenly: stay can also be a length of stay
    LEADING = auto()  # what a reader calls a first column that has no name: an id if its values are long
    DATE = auto()
    CODE = auto()
    GROUP = auto()  # what is usually coded in small whole numbers
    LOCATION = auto()  # a group if its values enumerate: tumor_site, but glucose_clinic
    MEASURE = auto()


_RECORD = (
    "(pat|patient|pt|person|subj|subject|participant|respondent|member|bene|user|client|record|rec|case|chart|account"
    "|enc|encounter|visit|(icu)?stay|h?adm|admission|claim|clm|specimen|sample|accession|household|row)"
)
_KIND = "(ward|unit|site|study|lab|type|item|concept|hospital|clinic|centre|center|provider|facility|drug|event|cg)"
_MEASURE = (
    "(age|count|counts|cnt|total|sum|mean|avg|median|min|max|sd|rate|ratio|pct|percent|share|score|size|length|los"
    "|days?|hours?|minutes?|weeks?|months?|years?|duration|offset|freq|frequency|times|visits|admissions|weight|wt"
    "|height|bmi|dose|volume|amount|amt|costs?|charges?|price|paid|payment|income|salary|revenue|population|copy"
    "|copies|load|platelets?|cells|area|sbp|dbp|systolic|diastolic|pressure|beds|distance)"
)
_CODE_LIST = r"(\w*codes?|icd|icdo|(ms|apr)?drg|cpt|hcpcs|snomed|sctid|loinc|ndc|rxnorm|rxcui|opcs|fips)"
# Alone or with a rank. After another word it more often tells when that was measured, as in psa_dx.
_CLINICAL = r"((primary|secondary|principal|main|other|admit\w*|discharge) )?(dx|diag|dgns|diagnosis|proc|procedure)"
_GROUP = (
    "(race|ethnicity|ethnic|sex|gender|type|category|marital( status)?|religion|occupation|insurance|payer|specialty"
    "|disposition)"
)
_LOCATION = "(ward|site|region|county|country|district|province|hospital|clinic|facility)"
# Words that say which location is meant. Any other word before a location may name what was measured there.
_LOCATION_QUALIFIER = (
    r"(admi\w+|adm|disch\w*|curr\w*|prev\w*|first|last|next|index|primary|main|birth|home|native|resid\w+|origin\w*"
    r"|study|trial|enrol\w+|recruit\w*|refer\w+|treat\w+|transfer\w*|source|destination|care|health|census|of"
    r"|patient|pt|provider|hospital|clinic)"
)
_END = r"( \d+)*$"  # diag_1, diag_2

# The first that matches the name's words, in lower case and parted by spaces.
_HINTS = {
    Hint.FORM_KEY: r"^redcap |\b(repeat (instance|instrument|key)|(form|event|item group) (oid|repeat key))$",
    Hint.PERSONAL: (
        r"^(first|last|middle|maiden|[flm]name)$|\b(first|last|middle|maiden|given|family|full|sur|fore|nick|patient"
        rf"|pt) ?name$|\b(address|street|e ?mail|phone|telephone|mobile|fax|passport|drivers){_END}"
    ),
    Hint.OWN_ID: (
        rf"\b(u?{_RECORD}+ ?(id|key)|(patient|unit)\w*stayid|pat ?no|mrn|ssn|seqn|uuid|guid|barcode)( hash)?{_END}"
    ),
    Hint.DATE: rf"(\b(dob|dod|dt|dttm|timestamp)|(?<!vali)(?<!candi)date( ?time)?){_END}|^date\b",
    Hint.ID: (rf"\b(zip( ?code| cd)?|post(al)? ?code|npi|nbr){_END}|(?<!item)(?<!concept)(?<!type) ids?$|^(p?id|ids)$"),
    Hint.MEASURE: (
        rf"\b{_MEASURE}\b(?!( group)? (code|cd|type|category)$)|^(n|num|number|no|time) \D"
        r"|\w (at|to|in|per|pre|post|since|until|before|after) \w"
    ),
    Hint.CODE: (
        rf"(\b({_CODE_LIST}|(dgns|prcdr) cd|\w*(item|concept|type) id)|^{_CLINICAL})( cd)?{_END}"
        r"|^icd (9|10|11|o)\b"
    ),
    Hint.SERIAL: r"(\b(no|nr|num|key)|number|[^aeiou ]id)$",
    Hint.RECORD: rf"^{_RECORD}$",
    Hint.LEADING: r"^(column 1|c 0|unnamed 0)$",
    Hint.GROUP: (
        rf"(\b{_GROUP}|(^|\b{_LOCATION_QUALIFIER} ){_LOCATION}){_END}|\w cd$|^(state|language|(study )?cent(re|er))$"
    ),
    Hint.LOCATION: rf"\b{_LOCATION}{_END}",
}


def hint_of(name: str) -> Hint:
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    words = re.sub(rf"{_KIND}id$", r"\1 id", words)  # WARDID, but not COVID
    return next((hint for hint, pattern in _HINTS.items() if re.search(pattern, words)), Hint.NOTHING)
