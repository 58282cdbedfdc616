"""Made-up texts and pictures of three classes, and tiny backbones with random weights for them."""

import io
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

from mdrl_scale.labels.splits import hide_labels

WORDS = {
    "bank": ["card", "loan", "money", "payment", "account", "credit", "cash", "fee"],
    "food": ["bread", "soup", "cheese", "pasta", "salad", "dinner", "cake", "rice"],
    "sport": ["football", "tennis", "goal", "referee", "stadium", "team", "coach", "match"],
}
FILLERS = ["the", "my", "about", "today", "please", "some", "again", "this"]
COLOURS = {"blue": (30, 60, 220), "green": (30, 180, 60), "red": (220, 40, 30)}


def texts(rows=90, per_class=4, seed=0):
    """Distinct texts, labels with None for hidden, and the truth."""
    random, codes = np.random.default_rng(seed), np.arange(rows) % 3
    truth, found = np.array(list(WORDS))[codes], {}
    while len(found) < rows:
        words = [*random.choice(WORDS[truth[len(found)]], 4), *random.choice(FILLERS, 2)]
        found[" ".join(words[: random.integers(4, 7)])] = None
    shown = hide_labels(codes, per_class=per_class, seed=seed) >= 0
    return list(found), [str(t) if s else None for t, s in zip(truth, shown, strict=True)], truth


def picture(colour, seed):
    random = np.random.default_rng(seed)
    image = Image.fromarray(random.integers(200, 256, (40, 48, 3), np.uint8))
    left, top = random.integers(0, 8, 2).tolist()
    pen, box = ImageDraw.Draw(image), (left, top, left + 38, top + 30)
    # The real backbone was trained to look past colour, so each class has its shape too.
    if colour == "green":
        pen.regular_polygon((left + 20, top + 20, 21), 3, fill=COLOURS[colour])
    else:
        (pen.ellipse if colour == "red" else pen.rectangle)(box, COLOURS[colour])
    return image


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def write_photos(folder, labelled=3, others=12, seed=0):
    """Some in a subfolder for each class, and the others at the top. Returns each id's class."""
    truth = {}
    for number in range(3 * labelled + others):
        colour = list(COLOURS)[number % 3]
        name = f"{colour}/{number}.png" if number < 3 * labelled else f"{number}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture(colour, [seed, number]).save(folder / name)
        truth[name] = colour
    return truth


def write_table(path, **columns):
    pq.write_table(pa.table(columns), path)
    return str(path)


def tiny_text_backbone(folder, seed=0):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *chain(*WORDS.values())]
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = BertModel(BertConfig(vocab_size=len(words), **_TINY))
        with torch.no_grad():  # as if it had learnt that the words of a topic are alike
            table = model.embeddings.word_embeddings.weight
            table[-24:] += 0.04 * torch.randn(3, 64).repeat_interleave(8, 0)
    model.save_pretrained(folder)
    return str(folder)


def tiny_image_backbone(folder):
    import torch
    from transformers import ViTConfig, ViTImageProcessorPil, ViTModel

    ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        config = ViTConfig(image_size=32, patch_size=8, **_TINY)
        ViTModel(config, add_pooling_layer=False).save_pretrained(folder)
    return str(folder)


_TINY = {
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}

NOTICE = (
    "This message and whatever is attached to it are meant for the addressee and for nobody else "
    "who may come upon them. If it reached you by mistake, tell the sender at once and delete "
    "every copy that you hold. No promise in it binds the firm unless a director has signed it."
)
