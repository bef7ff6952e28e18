"""Tests `lamina generate` on tiny models: generation.py LAMINA."""

import json
import os
import subprocess

import numpy as np
from tiny_decoders import END, POSITIONS, TOKENS, TinyDecoder, ids_of

from harness import PROGRAM, ProgramTest, main

VERSES = """
seed: 1
model:
  layers: [Embedding: {input_dim: 256, output_dim: 16}, GRU: {units: 48, return_sequences: true}, Dense: {units: 256}]
compile: {optimizer: {Adam: {learning_rate: 0.03}}}
data: {train: {csv: verses.csv, text: verse, length: 32}}
fit: {epochs: 100}
"""


def greedy(tiny, ids, count, ends=(END,)):
    text = ""
    for _ in range(count):
        ids = [*ids, int(tiny.logits(ids)[-1].argmax())]
        if ids[-1] in ends:
            break
        text += TOKENS[ids[-1]] if ids[-1] != END else ""
    return text


class Generation(ProgramTest):
    def generated(self, model, prompt, *flags):
        return self.lamina("generate", model, f"--prompt={prompt}", *flags).stdout

    def piped(self, model, prompt, *flags, **streams):
        command = [PROGRAM, "generate", model, "--prompt", "-", *flags]
        return subprocess.run(command, cwd=self.folder, input=prompt, **(streams or {"capture_output": True}))

    def tiny(self, family="gpt2", **generation):
        tiny = TinyDecoder(family, seed=6, tie_word_embeddings=False)
        tiny.files["generation_config.json"] = json.dumps({"bos_token_id": 2, "eos_token_id": END} | generation)
        tiny.write(self.folder / family)
        return tiny

    def test_the_greedy_text_is_that_of_the_whole_sequence(self):
        for family in ("gpt2", "llama"):
            tiny, texts = self.tiny(family), set()
            for prompt, ids in [("abc", [0, 1, 2]), ("hg", [7, 6]), ("", [2]), ("a<|endoftext|>d", [0, END, 3])]:
                texts.add(expected := greedy(tiny, ids, 10))
                self.assertEqual(self.generated(family, prompt, "--temperature=0", "--max-tokens=10"), expected)
            self.assertGreater(len(texts), 2)

    def test_the_end_tokens_of_the_generation_config_survive_saving(self):
        whole = greedy(self.tiny("llama"), ids_of("abc"), 10)
        last = max(whole, key=whole.index)
        self.tiny("llama", eos_token_id=[END, TOKENS.index(last)])
        self.lamina("convert", "llama", "saved.keras")
        for model in ("llama", "saved.keras"):
            self.assertEqual(self.generated(model, "abc", "--temperature=0"), whole[: whole.index(last)])

    def test_a_seed_repeats_a_text_and_each_filter_can_leave_one_token(self):
        expected = greedy(self.tiny(), ids_of("abc"), 10)
        texts = [self.generated("gpt2", "abc", "--temperature=3", f"--seed={seed}") for seed in (0, 1, 2, 0)]
        self.assertEqual((len(set(texts)), texts[3]), (3, texts[0]))
        for flag in ("--top-k=1", "--top-p=0.01"):
            self.assertEqual(self.generated("gpt2", "abc", "--temperature=3", "--max-tokens=10", flag), expected)

    def test_a_text_ends_at_the_length_and_a_longer_prompt_is_refused(self):
        prompt = "abcdefgh" * 2
        expected = greedy(self.tiny(), ids_of(prompt[:-2]), 2)
        done = self.lamina("generate", "gpt2", "--prompt", prompt[:-2], "--temperature=0")
        self.assertEqual((done.stdout, len(expected)), (expected, 2))
        self.assertIn(f"length of {POSITIONS} tokens", done.stderr)
        self.refuses(["generate", "gpt2", "--prompt", prompt + "a"], "has 17 tokens", "length is 16")

    def test_on_a_terminal_a_warning_gets_a_line_of_its_own(self):
        prompt = "abcdefghabcdef"
        expected = greedy(self.tiny(), ids_of(prompt), 2)
        screen, terminal = os.openpty()
        self.piped("gpt2", prompt.encode(), "--temperature=0", stdout=terminal, stderr=terminal)
        os.close(terminal)
        with open(screen, encoding="utf-8") as lines:
            self.assertEqual(lines.readline(), expected + "\n")
            self.assertRegex(lines.readline(), "^warning: the text ends here")

    def test_wrong_flags_and_models_are_refused(self):
        self.tiny()
        for flag, cause in [("--top-p=2", "top_p"), ("--temperature=-1", "temperature"), ("--seed=x", "--seed")]:
            self.refuses(["generate", "gpt2", "--prompt=a", flag], cause)
        self.refuses(["generate", "gpt2"], "--prompt")
        self.lamina("convert", self.write("net.yaml", "model: {input: {shape: [2]}, layers: [ReLU]}"), "net.keras")
        self.refuses(["generate", "net.keras", "--prompt=a"], "net.keras: this model cannot generate")
        self.assertIn(b"limit of 4 MiB", self.piped("gpt2", b"a" * (5 << 20)).stderr)

    def test_nan_weights_and_a_reader_that_has_gone_end_with_status_1(self):
        tiny = self.tiny()
        reader, writer = os.pipe()
        os.close(reader)
        done = self.piped("gpt2", b"abc", "--temperature=0", stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        self.assertEqual((done.returncode, done.stderr), (1, b""))
        tiny.weights["lm_head.weight"][3] = np.nan
        tiny.write(self.folder / "gpt2")
        self.assertIn("logits are NaN", self.lamina("generate", "gpt2", "--prompt=a", status=1).stderr)

    def test_a_model_of_bytes_continues_a_prompt_however_that_was_saved(self):
        self.write("verses.csv", 'verse\n"né\nso 😀"\n"né\nso 😀"\nné?\nné?\n')
        self.lamina("train", self.write("verses.yaml", VERSES), "--output", "run", "--threads=1")
        for prompt in ("né\n".encode(), "né\r\n".encode("utf-8-sig"), "né\r\n".encode("utf-16"), b"n\xe9\r"):
            self.assertEqual(self.piped("run/model.keras", prompt, "--temperature=0").stdout.decode(), "so 😀")
        self.assertEqual(self.generated("run/model.keras", "né\n", "--temperature=0", "--max-tokens=6"), "so ")
        self.assertEqual(self.generated("run/model.keras", "", "--temperature=0", "--max-tokens=3"), "né")
        # A recurrent model is not bound to the 32 bytes of its windows.
        self.assertEqual(self.lamina("generate", "run/model.keras", "--prompt", "né" * 20, "--seed=1").stderr, "")


if __name__ == "__main__":
    main()
