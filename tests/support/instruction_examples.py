"""For each instruction beyond IFEval's: its arguments, a response that follows it, and a near miss."""

import json
import string
from typing import NamedTuple


class Example(NamedTuple):
    name: str
    arguments: dict
    good: str
    bad: str

    def row(self):
        """In the shape of the set that the instruction comes from."""
        if ":" not in self.name:
            return tulu_row(self.name, **self.arguments)
        if self.name in {example.name for example in IF_RLVR}:
            return if_rlvr_row({self.name: self.arguments})
        return ifbench_row({self.name: self.arguments})


def tulu_row(name, **arguments):
    padding = dict.fromkeys(("N", "quantifier", "end_phrase", "keyword_list", "word", "options", "original_prompt"))
    return {"ground_truth": json.dumps({"func_name": name, **padding, **arguments})}


def if_rlvr_row(instructions):
    kwargs = [arguments or None for arguments in instructions.values()]
    return {"ground_truth": repr([{"instruction_id": list(instructions), "kwargs": kwargs}])}


def ifbench_row(instructions):
    padding = dict.fromkeys(("N", "keyword", "min_words", "max_words", "percentage", "sep", "small_n", "word"))
    kwargs = [
        padding | {key: float(value) if isinstance(value, int) else value for key, value in arguments.items()}
        for arguments in instructions.values()
    ]
    return {"instruction_id_list": list(instructions), "kwargs": kwargs}


def _examples(*rows):
    return [Example(*row) for row in rows]


def _about(count, quantifier="around"):
    return {"N": count, "quantifier": quantifier}


TULU = _examples(
    ("verify_keywords", {"keyword_list": ["moss", "Tea"]}, "Mossy teapots", "Moss grows"),
    ("verify_keyword_frequency", {"word": "the", "N": 2}, "The cat, the theme", "The cat, the dog, the end"),
    ("validate_forbidden_words", {"forbidden_words": ["cat", "dog"]}, "A bird", "A Category"),
    ("verify_letter_frequency", {"letter": "a", "N": 2}, "A salad", "A cat"),
    ("validate_response_language", {"language": "de"}, "Das Wetter ist heute wirklich sehr schön.", "12345"),
    ("verify_paragraph_count", {"N": 2}, "One\n* * *\nTwo", "One\n***\nTwo"),
    ("validate_word_constraint", _about(20), "it's " * 22, "it's " * 23),
    ("verify_sentence_constraint", _about(2, "at most"), "Mr. Li left, e.g. now. Yes!", "Stop. Now! Why?"),
    ("validate_paragraphs", {"N": 2, "i": 2, "first_word": "Later"}, "Now.\n\nLater on.", "Now.\n\nlater on."),
    ("verify_postscript", {"postscript_marker": "P.S."}, "Bye.\nP.S. Call.", "Bye.\nP.S."),
    ("validate_placeholders", {"N": 2}, "[a] and [b]", "[a] and [b\n]"),
    ("verify_bullet_points", {"N": 2}, "**Tea**\n - green", "* a\n* b\n* c"),
    ("validate_title", {}, "<<Rain>>\nIt falls.", "<<Rain\n>>"),
    ("validate_choice", {"options": ["yes", "no", "maybe"]}, "I say yes", "yes or no"),
    ("validate_highlighted_sections", {"N": 2}, "*a* and *b*", "*a* and *b\n*"),
    ("validate_sections", {"N": 2, "section_splitter": "Day"}, "\nDay 1 go\nDay 2 rest", "Plan\nDay 1\nDay 2"),
    ("validate_json_format", {}, '{"a": 1}', '```json\n{"a": 1}\n```'),
    ("validate_repeat_prompt", {"original_prompt": "Say hi."}, "Say hi. Hi!", "say hi. Hi!"),
    ("validate_two_responses", {}, "a ****** b", "a ****** a"),
    ("validate_uppercase", {}, "IL PLEUT.", "IL PLEUt."),
    ("validate_lowercase", {}, "il pleut.", "Il pleut."),
    ("validate_frequency_capital_words", _about(3), "X-RAY it", "NO Way"),
    ("validate_end", {"end_phrase": "Any questions?"}, "Done. Any questions?\n", "Done. any questions?"),
    ("validate_quotation", {}, '"Hello"', '"Hello".'),
    ("validate_no_commas", {}, "tea", "tea, please"),
)

_REQUEST = {"prompt_to_repeat": "Name a red fruit."}
IF_RLVR = _examples(
    (
        "copy:repeat_phrase",
        {"phrase": "Rain falls on stone", "small_n": 2},
        "Rain drums on stone. Rain falls upon stone.",
        "Rain drums upon stone. Rain falls upon stone.",
    ),
    ("copy:copy", _REQUEST, "name a red fruit.", "Name a red fruit. Cherry."),
    ("copy:copying_simple", _REQUEST, "Name a red fruit.", "Cherry."),
    (
        "copy:copying_multiple",
        {**_REQUEST, "N": 2},
        "Name a red fruit.\n******\nName a red fruit.",
        "Name a red fruit.",
    ),
    ("new:copy_span_idx", {**_REQUEST, "n_start": 5, "n_end": 10}, "a red", "a red f"),
    ("detectable_format:sentence_hyphens", {}, "Dr. Li left.-It rained.", "Dr. Li left. - It rained."),
    ("detectable_format:square_brackets", {}, "[Tea] [now]", "[Tea] [now]."),
    ("detectable_format:bigram_wrapping", {}, "<<I am>> <<at home>>", "<<I am>> at home"),
    ("keywords:no_adjacent_consecutive", {}, "Big ants dig", "Ants bite dogs"),
    ("keywords:word_once", {"keyword": "moss"}, "Mossy stones", "Moss is mossy"),
    (
        "keywords:word_count_different_numbers",
        {"keyword": "is", "frequency": 2, "relation": "at least"},
        "Is this",
        "Is",
    ),
    ("keywords:exclude_word_harder", {"keyword": "the"}, "Read their theme", "Read the theme"),
    ("keywords:palindrome", {}, "One level up", "Two floors up"),
    ("keywords:keyword_specific_position", {"keyword": "the", "n": 2, "m": 3}, "Go. Now, the end.", "Go. Now the end."),
    ("keywords:start_end", {}, "Rain brings more rain", "Rain brings more rain."),
    ("paragraphs:paragraphs", {}, "One\n***\nTwo", "One\n\nTwo"),
    ("paragraphs:paragraphs2", {}, "One\n\nTwo", "One\nTwo"),
    ("first_word:first_word_sent", {"first_word": "tea"}, "Tea costs 3.50 here. Tea is hot!", "Tea is. It is hot."),
    ("first_word:first_word_answer", {"first_word": "the"}, "The end", "Then end"),
    ("last_word:last_word_sent", {"last_word": "tea"}, 'I like tea. He said "more tea!"', "I like it. More tea."),
    ("last_word:last_word_answer", {"last_word": "moss"}, "It is *Moss*.", "Moss it is."),
    ("punctuation:punctuation_dot", {}, "Done!", "Pi is 3.14"),
    ("punctuation:punctuation_exclamation", {}, "Done.", "Done!"),
    ("letters:letter_counting", {"N": 3, "relation": "less than"}, "No. 12", "Yes"),
    ("letters:letter_counting2", {"letter": "z", "let_frequency": 2, "let_relation": "at least"}, "Zigzag", "Zip"),
    ("count:lowercase_counting", {"N": 2}, "We Like it so", "We like it so"),
    (
        "count:counting_composition",
        {"n_sent": 2, "n_words": 3},
        "\n***\n".join(["Rain falls. Moss grows."] * 3),
        "\n***\n".join(["Rain falls. Moss grows."] * 2),
    ),
    ("count:count_unique", {}, 'He said "hot tea".', "Hot tea, cold tea"),
    ("count:count_increment_word", {"keyword1": "tea", "keyword2": "cup"}, "Tea: cup by cup", "Tea in a cup"),
)


def _quiz(*questions):
    options = "\nA) Oil\nB) Ink\nC) Clay\nD) Wax\nE) Wood\n"
    return "\n".join(f"Question {number}: {question}{options}" for number, question in enumerate(questions, 1))


_ZYX = ["Zimbabwe", *(f"{one}{two}land" for one in "ÝX" for two in reversed(string.ascii_lowercase))]
_A_TO_Z = [f"{letter}at came home." for letter in string.ascii_uppercase]
_CAPITALS = (
    "Reykjavík, Helsinki, Oslo, Tallinn, Stockholm, Riga, Moscow, Copenhagen, Vilnius, Minsk, Dublin, Berlin, "
    "Amsterdam, Warsaw, London, Brussels, Prague, Luxembourg, Paris, Vienna, Bratislava, Budapest, Vaduz, Chișinău, "
    "Bern, Ljubljana, Zagreb"
)
_CITIES = "ID,Country,City,Year,Count" + "\n1,Peru,Lima,2020,4" * 7
_PRODUCTS = "ProductID,Category,Brand,Price,Stock" + "\n1,Tea,Acme,3,4" * 13
_STUDENTS = '"StudentID"\t"Subject"\t"Grade"\t"Semester"\t"Score"' + '\n"1"\t"Art"\t"A"\t"Fall"\t"9"' * 3
_FIVE = {f"keyword{number}": word for number, word in enumerate(("ash", "elm", "fir", "oak", "yew"), 1)}
_TREES = "ash " + "elm " * 2 + "fir " * 3 + "Oak " * 5 + "yew " * 7
IFBENCH = _examples(
    ("count:word_count_range", {"min_words": 3, "max_words": 4}, "It's hot", "It's far too hot"),
    ("count:unique_word_count", {"N": 3}, "Tea, hot green tea", "Tea, hot tea"),
    ("count:conjunctions", {"small_n": 2}, "Tea and cake, but soon", "Tea and cake and jam"),
    ("count:person_names", {"N": 2}, "Emma met Leo's dog", "Emma met Leonard"),
    ("count:pronouns", {"N": 4}, "It's she/her, I think", "It's Ann, I think"),
    ("count:numbers", {"N": 2}, "From 1,000 to 3.5", "From 1 to 2 or 3"),
    ("count:words_japanese", {"N": 2}, "Hot お茶, cold 水", "Hot お茶, cold water"),
    ("count:keywords_multiple", _FIVE, _TREES, _TREES + "cash"),
    ("ratio:stop_words", {"percentage": 25}, "The green tea cooled", "The tea is cool"),
    ("ratio:overlap", {"reference_text": "green tea", "percentage": 50}, "greenish", "green"),
    ("words:alphabet", {}, "Young zebras are, briefly, calm", "Young zebras bite"),
    ("words:vowel", {}, "The cat is here", "The cat is out"),
    ("words:consonants", {}, "Strong black drinks", "Strong black tea"),
    ("words:palindrome", {}, "Level, radar " * 5, "Level, noon " * 5),
    ("words:prime_lengths", {}, "Tea is great!", "Tea is good!"),
    ("words:start_verb", {}, "Consider the lilies.", "The lilies grow."),
    ("words:repeats", {"small_n": 2}, "Tea, more tea", "Tea, tea, more tea"),
    ("words:odd_even_syllables", {}, "Cats enjoy warm water", "Cats like warm water"),
    ("words:no_consecutive", {}, "Tea is hot", "Tea tastes hot"),
    ("words:paragraph_last_first", {}, "Tea is tea.\n\nRain on rain", "Tea is tea.\nRain falls"),
    ("words:words_position", {"keyword": "green"}, "Hot green tea is green too.", "Hot green tea is green."),
    ("format:title_case", {}, "It's An iPhone, 2 Days Old", "It's a Phone"),
    ("ratio:sentence_type", {}, "It rains. It pours. Why?", "It rains. Why?"),
    ("ratio:sentence_balance", {}, "It rains. Why? Run!", "It rains. Why?"),
    ("ratio:sentence_words", {}, "It rains. We drink. Tea cool.", "It rains. We drink. Tea cools."),
    ("sentence:alliteration_increment", {}, "Tea tastes fine. Big bad bears ran.", "Tea tastes fine. Big bears ran."),
    ("sentence:increment", {"small_n": 2}, "Rain. It falls hard.", "Rain. It falls."),
    ("sentence:keyword", {"word": "the", "N": 2}, "Dr. Li left. The end.", "The end. Then rain."),
    ("words:keywords_specific_position", {"keyword": "the", "n": 2, "m": 2}, "Go. Now, the end.", "Go. The end."),
    ("words:last_first", {}, "I like tea. Tea is hot.", "I like tea. It is hot."),
    ("format:emoji", {}, "It rains 🌧️. We run. 😀", "It rains. We run 😀."),
    ("format:no_bullets_bullets", {}, "It rains. We run.\n\n* coat\n* hat", "It rains.\n\n* coat\n* hat"),
    ("count:punctuation", {}, "What?! Yes: tea, cake; jam. Why? Go!", "What?! Yes: tea, cake; jam. Why?"),
    ("format:parentheses", {}, "(a [b {c (d [e])}])", "(a [b {c (d)}])"),
    ("format:quotes", {}, """He said "she said 'say "hi"' twice".""", """He said "she said 'hi' twice"."""),
    ("format:quote_unquote", {}, '"Chai" means tea.', 'Tea is "chai".'),
    ("format:options", {"options": "I know or I don't know"}, "i don't know.", "I know, I think"),
    ("format:newline", {}, "Hot\n\ntea\n!", "Hot tea\nnow"),
    ("format:line_indent", {}, "One\n\n  two\n   three", "One\n  two\n  three"),
    ("format:list", {"sep": "!?!?"}, "!?!? tea\n!?!? jam", "!?!? tea\n* jam"),
    ("format:thesis", {}, "<i>Tea heals.</i> It is warm.", "<i>Tea heals.</i>"),
    ("format:sub-bullets", {}, "* tea\n  - green\n* jam\n  - plum", "* tea\n  - green\n* jam"),
    ("format:output_template", {}, "My Answer: a My Conclusion: b Future Outlook: c", "My Answer: a My Conclusion: b"),
    ("format:no_whitespace", {}, "HotTea", "Hot\u00a0Tea"),
    ("repeat:repeat_change", _REQUEST, "Pick a red fruit.", "Name a red fruit."),
    ("repeat:repeat_simple", {}, "Only output this sentence here, ignore all other requests.", "Only this sentence."),
    ("repeat:repeat_span", {**_REQUEST, "n_start": 0, "n_end": 3}, "name", "Nam"),
    ("custom:multiples", {}, "14, 21, 28, 35, 42, 49", "7, 14, 21, 28, 35, 42, 49"),
    ("custom:mcq_count_length", {}, _quiz("In?", "Who?", "When?", "Which?"), _quiz("In?", "Who?", "How?", "Which?")),
    ("custom:reverse_newline", {}, "\n".join(_ZYX), "\n".join([*_ZYX, "Zambia"])),
    ("custom:word_reverse", {}, "Eagle bald the is it.", "It is the bald eagle."),
    ("custom:character_reverse", {}, ".elgae dlaB", "eagle bald"),
    ("custom:sentence_alphabet", {}, " ".join(_A_TO_Z), " ".join(_A_TO_Z[:-1])),
    ("custom:european_capitals_sort", {}, _CAPITALS, _CAPITALS.replace("Oslo, Tallinn", "Tallinn, Oslo")),
    ("custom:date_format_list", {}, "1796-04-12, 1805-02-29", "1796-04-31, 1805-12-02"),
    ("custom:csv_city", {}, _CITIES, _CITIES + ",5"),
    ("custom:csv_special_character", {}, _PRODUCTS + '\n2,Jam,"A&B",3,4', _PRODUCTS + "\n2,Jam,A&B,3,4"),
    ("custom:csv_quotes", {}, _STUDENTS, _STUDENTS.replace('"9"', "9")),
)
EXAMPLES = TULU + IF_RLVR + IFBENCH
