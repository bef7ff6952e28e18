# SmolLM2 learns to quote Star Trek, with LoRA. ./prepare writes the tables, and the first run downloads 270 MB.
seed: 7
model: {file: "hf://HuggingFaceTB/SmolLM2-135M-Instruct", lora: {rank: 8, alpha: 16}}
compile: {optimizer: {Adam: {learning_rate: 2e-3}}}
data:
  train: {csv: trek.csv, text: fortune}
  validation: {csv: other_trek.csv}
fit: {epochs: 2}
