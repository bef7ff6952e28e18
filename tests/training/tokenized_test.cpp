#include <lamina/graph/device.h>
#include <lamina/io/internal/hub.h>
#include <lamina/layers/dense.h>
#include <lamina/layers/lookup.h>
#include <lamina/training/predictor.h>
#include <lamina/training/sources.h>

#include <thread>

#include "../support/catch.h"
#include "../support/scratch.h"
#include "../support/tensors.h"

namespace lamina::test {
namespace {

/// A DistilBERT of width 2, in which [PAD] is 1, [CLS] 2, [SEP] 3, "cat" 4 and "##s" 5.
Model tiny_published_encoder(const Scratch& folder) {
  io::PublishedContents contents;
  contents.files = {{"config.json", R"({"model_type": "distilbert", "vocab_size": 6, "dim": 2, "hidden_dim": 2,
                                        "n_heads": 1, "n_layers": 1, "max_position_embeddings": 8})"},
                    {"vocab.txt", "[UNK]\n[PAD]\n[CLS]\n[SEP]\ncat\n##s\n"}};
  const auto add_module = [&](const std::string& name, const Shape& shape) {
    contents.weights[name + ".weight"] = ops::ones(shape);
    contents.weights[name + ".bias"] = ops::ones({2});
  };
  contents.weights["embeddings.word_embeddings.weight"] = ops::ones({6, 2});
  contents.weights["embeddings.position_embeddings.weight"] = ops::ones({8, 2});
  add_module("embeddings.LayerNorm", {2});
  const std::string block = "transformer.layer.0.";
  for (const char* name :
       {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "ffn.lin1", "ffn.lin2"})
    add_module(block + name, {2, 2});
  for (const char* name : {"sa_layer_norm", "output_layer_norm"}) add_module(block + name, {2});
  io::write_published_folder(folder / "tiny/", contents, false);
  return load_model(folder / "tiny");
}

}  // namespace

TEST_CASE("a C++ program trains a pretrained base on pairs, and the saved model encodes them",
          "[sources][tokenizers]") {
  const Scratch folder;
  const Sequential model({tiny_published_encoder(folder), Dense({.units = 2, .activation = "softmax"})});
  model.compile({.optimizer = SGD(), .loss = "sparse_categorical_crossentropy"});
  const std::string table = folder.write("t.csv", "a,b,same\ncat,cat,yes\ncats,dog,no\n");
  model.fit(TrainingSource({.csv = table, .text = {"a", "b"}, .target = "same"}).prepare(model).train,
            {.verbose = false});
  model.save(folder / "model.keras");

  const Model loaded = load_model(folder / "model.keras");
  const Tensor ids = encode_inputs(loaded, "b,a\ncat,dog\ncat,Cats\n")[0];
  CHECK(ids.to_vector<int32_t>() == std::vector{2, 0, 3, 4, 3, 1, 2, 4, 5, 3, 4, 3});
  CHECK(Predictor(loaded).predict(ids)[0].shape() == Shape{2, 2});
}

TEST_CASE("threads share a pretrained model's tokenizer", "[sources][tokenizers][threads]") {
  const Scratch folder;
  set_thread_count(1);
  const Model model = tiny_published_encoder(folder);
  set_thread_count(0);
  std::vector<std::vector<int32_t>> lists(3), requests(3);
  std::vector<std::thread> threads;
  for (size_t i = 0; i < lists.size(); ++i) {
    threads.emplace_back([&, i] {
      lists[i] = text_ids(model, {"", "Cäts"}).to_vector<int32_t>();
      requests[i] = encode_inputs(model, "cat cat\n")[0].to_vector<int32_t>();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(lists == std::vector(3, std::vector{2, 3, 1, 1, 2, 4, 5, 3}));
  CHECK(requests == std::vector(3, std::vector{2, 4, 4, 3}));
}

}  // namespace lamina::test
