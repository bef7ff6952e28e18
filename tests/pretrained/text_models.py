"""The text models that compare.py tries."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from references import Array, Reference, from_pretrained
from sentence_transformers import SentenceTransformer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

TEXTS = [
    "A gripping film, though it drags near the end.",
    "Angela Merkel visited São Paulo — twice! 東京 🙂",
    "no",
    " ".join(["How many people live in Berlin?"] * 5),
]


class Encoder(Reference):
    auto_class: Any = transformers.AutoModel
    columns = {"text": TEXTS}

    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        self.module = from_pretrained(self.auto_class, folder, is_strict)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.batch = tokenizer(*self.columns.values(), padding=True, truncation=True, return_tensors="pt")

    def write_data(self, folder: Path) -> str:
        with open(folder / "texts.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(self.columns), *zip(*self.columns.values(), strict=True)])
        return f"{{csv: texts.csv, text: [{', '.join(self.columns)}]}}"

    def outputs(self) -> Any:
        return self.module(**self.batch).last_hidden_state[:, 0]


class EncoderWithoutPooler(Encoder):
    """Transformers draws a pooler for such a checkpoint, so one is missing on the way back too."""

    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        super().__init__(folder)


class Classifier(Encoder):
    auto_class = transformers.AutoModelForSequenceClassification

    def outputs(self) -> Any:
        return self.module(**self.batch).logits.softmax(-1)


class Reranker(Classifier):
    columns = {"query": TEXTS[::-1], "passage": TEXTS}

    def outputs(self) -> Any:
        return self.module(**self.batch).logits


class Tagger(Classifier):
    """Only the tokens count, and not the padding."""

    auto_class = transformers.AutoModelForTokenClassification

    def difference(self, found: Array, wanted: Array) -> float:
        mask = self.batch["attention_mask"].numpy().astype(bool)
        return float(np.abs(found[:, : mask.shape[1]] - wanted)[mask].max())

    def loss(self, targets: Any) -> Any:
        return ((self.outputs() - targets).square().mean(-1) * self.batch["attention_mask"]).sum() / self.batch[
            "attention_mask"
        ].sum()


class SentenceEncoder(Encoder):
    columns = {"text": [*TEXTS, "This one is cut. " * 120]}

    def __init__(self, folder: Path, is_strict: bool = False) -> None:
        from_pretrained(self.auto_class, folder, is_strict)
        self.module = SentenceTransformer(str(folder), device="cpu").eval()

    def outputs(self) -> Any:
        return self.module(self.module.preprocess(self.columns["text"]))["sentence_embedding"]


TEXT_MODELS: dict[str, type[Reference]] = {
    "sentence-transformers/all-MiniLM-L6-v2": SentenceEncoder,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": Classifier,
    "google-bert/bert-base-uncased": Encoder,
    "intfloat/e5-small-v2": SentenceEncoder,
    "cross-encoder/ms-marco-MiniLM-L6-v2": Reranker,
    "distilbert/distilbert-base-cased-distilled-squad": Encoder,
    "dslim/bert-base-NER": Tagger,
    "FacebookAI/roberta-base": EncoderWithoutPooler,
}
