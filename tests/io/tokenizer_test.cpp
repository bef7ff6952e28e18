#include <lamina/io/internal/configs.h>
#include <lamina/io/internal/containers.h>
#include <lamina/io/internal/tokenizers.h>
#include <lamina/io/internal/whole_characters.h>

#include "helpers.h"

namespace lamina::io_test {
namespace {

using TokenIds = std::vector<int32_t>;

TokenIds ids_in(const Config& list) {
  TokenIds ids;
  for (const Config& id : list.items()) ids.push_back(static_cast<int32_t>(id.as_integer()));
  return ids;
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

io::TokenizerSource tiny_bert(const std::string& lines = "[PAD]\n[UNK]\n[CLS]\n[SEP]\ncat\n##s\na\n") {
  return {.files = {{"vocab.txt", lines}}, .model_type = "bert"};
}

/// `parts` go before the model in tokenizer.json, and `model` has its keys besides the vocabulary.
io::TokenizerSource tiny_json(const std::string& parts, const std::string& model = R"("merges": ["a a", "aa aa"])") {
  return {.files = {{"tokenizer.json",
                     "{" + parts + R"("model": {"vocab": {"a": 0, "aa": 1, "aaaa": 2, "b": 3}, )" + model + "}}"}}};
}

std::string tokenizer_refusal(const io::TokenizerSource& source) {
  return refusal([&] { io::Tokenizer(source, "m"); });
}

std::string decoded(const io::Tokenizer& tokenizer, const TokenIds& ids) {
  std::string text;
  bool begins_text = true;
  for (const int32_t id : ids) {
    text += tokenizer.bytes_of(id, begins_text);
    begins_text &= tokenizer.bytes_of(id, false).empty();
  }
  return text;
}

}  // namespace

TEST_CASE("tokenizers give the ids of Transformers, for texts and for pairs, and decode them", "[io][tokenizers]") {
  const Config cases = io::parse_json(io::read_file(fixture("tokenizers.json")), "tokenizers.json");
  for (const Config& each : cases.items()) {
    io::TokenizerSource source = {.model_type = each.at("model_type").as_text(),
                                  .max_length = static_cast<int>(each.at("max_length").as_integer())};
    for (const std::string& name : each.at("files").keys()) {
      const Config& content = each.at("files").at(name);
      source.files[name] = content.is_text() ? content.as_text() : io::to_json(content);
    }
    const io::Tokenizer tokenizer(source, each.at("name").as_text());
    CHECK(tokenizer.pad_id() == each.at("pad_id").as_integer());
    const std::vector<Config>& texts = each.at("texts").items();
    for (size_t i = 0; i < texts.size(); ++i) {
      INFO(each.at("name").as_text() << ", text " << i);
      CHECK(tokenizer.encode(texts[i].as_text()) == ids_in(each.at("ids").items()[i]));
      CHECK(tokenizer.encode(texts[i].as_text(), texts[(i + 1) % texts.size()].as_text()) ==
            ids_in(each.at("ids_with_next").items()[i]));
      CHECK(decoded(tokenizer, tokenizer.encode_uncut(texts[i].as_text(), true)) ==
            each.at("decoded").items()[i].as_text());
    }
  }
}

TEST_CASE("a character is held back until its last byte has come", "[io][tokenizers]") {
  std::string pending;
  const auto after = [&](const std::string& bytes) { return io::take_whole_characters(pending += bytes); };
  CHECK(after("a\xF0\x9F") == "a");
  CHECK(after("\x98").empty());
  CHECK(after("\x80\xC3") == "\U0001F600");
  CHECK(after("z\x80\xFF") == "\uFFFDz\uFFFD\uFFFD");
  CHECK(after("\xED\xA0") == "\uFFFD\uFFFD");
  CHECK(pending.empty());
}

TEST_CASE("a vocabulary that Windows has saved gives the same ids", "[io][tokenizers]") {
  const io::Tokenizer tokenizer(tiny_bert("\uFEFF[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\ncat\r\n##s"), "m");
  CHECK(tokenizer.encode("Cats [PAD] dog") == TokenIds{2, 4, 5, 0, 1, 3});
  CHECK(tokenizer.id_count() == 6);
  CHECK(tokenizer.separator_id() == 3);
}

TEST_CASE("bytes that are not UTF-8 count as U+FFFD, which BERT drops", "[io][tokenizers]") {
  CHECK(io::Tokenizer(tiny_bert(), "m")
            .encode("c\xFF\xE2\x82"
                    "ats\xF0") == TokenIds{2, 4, 5, 3});
}

// In quadratic time, these would not end.
TEST_CASE("tokenizers take a megabyte without spaces", "[io][tokenizers]") {
  constexpr int count = 1 << 20;
  const io::Tokenizer bert(tiny_bert(), "m");
  CHECK(bert.encode(std::string(count, 'a')) == TokenIds{2, 1, 3});
  CHECK(bert.encode("a" + repeated("\u0301\u0323", count / 4)) == TokenIds{2, 6, 3});
  const io::Tokenizer pairs(
      tiny_json(R"("normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},)"),
      "m");
  CHECK(pairs.encode(std::string(count, 'a')) == TokenIds(count / 4, 2));
  CHECK(pairs.encode(repeated("\u0301\u0323", count / 4) + std::string(count, ' ') + "b") == TokenIds{3});
}

TEST_CASE("texts are cut at the least limit, or at the one that is asked for", "[io][tokenizers]") {
  io::TokenizerSource source = tiny_bert();
  source.most_tokens = 8;
  source.files["tokenizer_config.json"] = R"({"model_max_length": 1000000000000000019884624838656})";
  CHECK(io::Tokenizer(source, "m").max_length() == 8);
  source.files["tokenizer_config.json"] = R"({"model_max_length": 5})";
  CHECK(io::Tokenizer(source, "m").encode("a a a a a") == TokenIds{2, 6, 6, 6, 3});
  source.max_length = 4;
  CHECK_THAT(refusal([&] { io::Tokenizer(source, "m").encode("a", "a"); }), Says("no room for a pair"));
  source.max_length = 9;
  CHECK_THAT(tokenizer_refusal(source), Says("'max_length' is 9, but the model has positions for only 8 tokens"));
  source.max_length = 2;
  CHECK_THAT(tokenizer_refusal(source), Says("no room beside the 2 special tokens"));
}

TEST_CASE("what a tokenizer has and lamina lacks is refused by name", "[io][tokenizers]") {
  const auto of_json = [](const std::string& json) { return tokenizer_refusal({.files = {{"tokenizer.json", json}}}); };
  CHECK_THAT(of_json(R"({"model": {"vocab": [["a", -1.5]], "unk_id": 0}})"),
             Says("m/tokenizer.json: lamina lacks tokenizers of the kind 'Unigram'"));
  CHECK_THAT(of_json(R"({"model": {"type": "WordLevel", "vocab": {"a": 0}}})"), Says("'WordLevel'"));
  CHECK_THAT(tokenizer_refusal(tiny_json(R"("normalizer": {"type": "Precompiled"},)")),
             Says("normalizer 'Precompiled'"));
  CHECK_THAT(tokenizer_refusal(tiny_json(R"("pre_tokenizer": {"type": "UnicodeScripts"},)")),
             Says("pre-tokenizer 'UnicodeScripts'"));
  CHECK_THAT(tokenizer_refusal(tiny_json(R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a+"}},)")),
             Says("'Split' only with the pattern"));
  CHECK_THAT(tokenizer_refusal(tiny_json(R"("normalizer": {"type": "Replace", "pattern": {"Regex": "a+"}},)")),
             Says("not for a regular expression"));
  const io::Tokenizer only_encodes(tiny_json(R"("decoder": {"type": "CTC"},)"), "m");
  CHECK(only_encodes.encode("aab") == TokenIds{1, 3});
  CHECK_THAT(refusal([&] { only_encodes.bytes_of(0, true); }),
             Says("m/tokenizer.json: lamina lacks the decoder 'CTC'"));
  CHECK_THAT(tokenizer_refusal(tiny_json(R"("post_processor": {"type": "Odd"},)")), Says("post-processor 'Odd'"));
  CHECK_THAT(tokenizer_refusal(tiny_json("", R"("merges": [], "dropout": 0.1)")), Says("'dropout'"));
  io::TokenizerSource japanese = tiny_bert();
  japanese.files["tokenizer_config.json"] = R"({"tokenizer_class": "BertJapaneseTokenizer"})";
  CHECK_THAT(tokenizer_refusal(japanese), Says("lacks the tokenizer 'BertJapaneseTokenizer'"));
}

TEST_CASE("a damaged tokenizer is refused with its file", "[io][tokenizers]") {
  CHECK_THAT(tokenizer_refusal(tiny_json("", R"("merges": ["a b"])")),
             Says("m/tokenizer.json: the vocabulary lacks 'ab'"));
  CHECK_THAT(tokenizer_refusal(tiny_json(R"("added_tokens": [{"id": -1, "content": "x"}],)")), Says("got -1"));
  CHECK_THAT(tokenizer_refusal(tiny_json("\n,")), Says("m/tokenizer.json:2: this is not valid JSON"));
  CHECK_THAT(tokenizer_refusal(tiny_bert("[CLS]\n[SEP]\n")), Says("m/vocab.txt: the vocabulary lacks '[UNK]'"));
  CHECK_THAT(tokenizer_refusal(tiny_bert("[UNK]\n[SEP]\n")), Says("'cls_token'"));
  CHECK_THAT(tokenizer_refusal(tiny_bert("caf\xE9\n")), Says("m/vocab.txt: this is not text in UTF-8"));
  CHECK_THAT(tokenizer_refusal(
                 {.files = {{"vocab.json", R"({"a": 0})"}, {"merges.txt", "#version\na\n"}}, .model_type = "gpt2"}),
             Says("m/merges.txt:2: a merge is two tokens"));
  CHECK_THAT(tokenizer_refusal({.files = {{"vocab.json", "{}"}}, .model_type = "roberta"}),
             Says("vocab.json and merges.txt"));
}

}  // namespace lamina::io_test
