"""Sets of next words from a language model that hold at least one acceptable answer.

It needs the extra `torch` and the package transformers, and downloads distilgpt2 (350 MB).
"""

import random

from transformers import AutoModelForCausalLM, AutoTokenizer

import partialcp as pcp
import partialcp.torch as pt

MODEL = "distilbert/distilgpt2"
OPENINGS = ["", "Well, ", "I think ", "As you know, ", "She said that ", "He wrote that "]
QUESTIONS = {
    "my favourite colour is": "red blue green yellow purple",
    "the colour of grass is": "green brown yellow",
    "we keep a pet, which is a": "dog cat rabbit hamster",
    "the shop is closed every": "Monday Sunday Saturday night weekend",
    "the coldest month here is": "December January February",
    "in the morning I drink a cup of": "coffee tea milk",
    "they travelled to the city by": "train bus car plane boat",
    "the language spoken in Canada is": "English French",
    "the largest city in Spain is": "Madrid",
    "one of the planets is called": "Mars Venus Jupiter Saturn Earth",
    "the ring is made of": "gold silver platinum steel",
    "my brother learned to play the": "piano guitar violin drums",
    "the most popular sport there is": "football soccer cricket baseball",
    "after winter comes": "spring summer",
    "the farmer grows": "wheat corn rice potatoes vegetables",
    "for dessert we had": "cake ice pie fruit chocolate",
    "the river flows into the": "sea ocean lake",
    "my mother works as a": "teacher nurse doctor lawyer",
    "the table is made of": "wood glass plastic metal",
    "the weather today is": "cold warm sunny hot fine",
}

tokenizer = AutoTokenizer.from_pretrained(MODEL)
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(MODEL)
generator = random.Random(0)


def draw(n_prompts: int) -> tuple[dict, pcp.LabelSets]:
    """Prompts drawn independently, each with the first token of every acceptable answer."""
    questions = generator.choices(list(QUESTIONS), k=n_prompts)
    prompts = [generator.choice(OPENINGS) + question for question in questions]
    answers = [
        [tokenizer.encode(f" {word}")[0] for word in QUESTIONS[q].split()] for q in questions
    ]
    batch = tokenizer(prompts, padding=True, return_tensors="pt")
    return batch, pcp.LabelSets.from_lists(answers, len(tokenizer))


prompts, answers = draw(200)
new_prompts, new_answers = draw(200)
proba = pt.predict_proba(model, prompts, last_token=True, batch_size=20)
new_proba = pt.predict_proba(model, new_prompts, last_token=True, batch_size=20)

for goal, options in (("every answer", {}), ("some answer", {"cover": "any"})):
    calibration = pcp.calibrate(proba, answers, alpha=0.1, **options)
    sets = calibration.predict(new_proba)
    hits = [bool({*found} & {*wanted}) for found, wanted in zip(sets, new_answers, strict=True)]
    print(
        f"To hold {goal}: {sets.sizes.mean():,.0f} tokens a set, "
        f"which hold an answer {100 * sum(hits) / len(hits):.0f}% of the time"
    )
print(calibration.guarantee)
