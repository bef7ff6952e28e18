#pragma once

// The two hashes of TensorFlow's strings: FarmHash's Fingerprint64 (Geoff Pike) and SipHash-2-4 (Aumasson and
// Bernstein). The GPU's kernels are compiled from this text too, so it uses no library and includes nothing.

namespace lamina::hashes {

using Word = unsigned long long;

/// Reads `count` bytes, the lowest first.
inline Word word_at(const char* text, Word count = 8) {
  Word word = 0;
  for (Word i = 0; i < count; ++i) word |= static_cast<Word>(static_cast<unsigned char>(text[i])) << 8 * i;
  return word;
}
inline Word turned_right(Word word, int bits) { return word >> bits | word << (64 - bits); }
inline Word turned_left(Word word, int bits) { return turned_right(word, 64 - bits); }

namespace farm {

constexpr Word k0 = 0xC3A5C85C97CB3127, k1 = 0xB492B66FBE98F273, k2 = 0x9AE16A3B2F90404F;

inline Word mixed(Word word) { return word ^ word >> 47; }
inline Word joined(Word u, Word v, Word factor) { return mixed((v ^ mixed((u ^ v) * factor)) * factor) * factor; }

inline Word of_up_to_16(const char* text, Word size) {
  const Word factor = k2 + 2 * size;
  if (size >= 8) {
    const Word first = word_at(text) + k2, last = word_at(text + size - 8);
    return joined(turned_right(last, 37) * factor + first, (turned_right(first, 25) + last) * factor, factor);
  }
  if (size >= 4) return joined(size + (word_at(text, 4) << 3), word_at(text + size - 4, 4), factor);
  if (size == 0) return k2;
  const Word front = word_at(text, 1) + (word_at(text + size / 2, 1) << 8);
  return mixed(front * k2 ^ (size + (word_at(text + size - 1, 1) << 2)) * k0) * k2;
}

inline Word of_up_to_64(const char* text, Word size) {
  const char* end = text + size;
  const Word factor = k2 + 2 * size;
  const Word a = word_at(text) * (size <= 32 ? k1 : k2), b = word_at(text + 8), c = word_at(end - 8) * factor;
  const Word y = turned_right(a + b, 43) + turned_right(c, 30) + word_at(end - 16) * k2;
  const Word z = joined(y, a + turned_right(b + k2, 18) + c, factor);
  if (size <= 32) return z;
  const Word e = word_at(text + 16) * factor, f = word_at(text + 24), g = (y + word_at(end - 32)) * factor;
  return joined(turned_right(e + f, 43) + turned_right(g, 30) + (z + word_at(end - 24)) * factor,
                e + turned_right(f + a, 18) + g, factor);
}

struct Pair {
  Word first, second;
};

inline Pair of_32(const char* text, Word a, Word b) {
  const Word last = word_at(text + 24), start = a + word_at(text), sum = start + word_at(text + 8) + word_at(text + 16);
  return {sum + last, turned_right(b + start + last, 21) + turned_right(sum, 44) + start};
}

struct State {
  Word x, y, z;
  Pair v, w;

  /// Takes 64 bytes. The last block has a `factor` and a `weight` of its own.
  void take(const char* block, Word factor, Word weight) {
    const Word next = turned_right(x + y + v.first + word_at(block + 8), 37) * factor ^ w.second * weight;
    y = turned_right(y + v.second + word_at(block + 48), 42) * factor + v.first * weight + word_at(block + 40);
    x = turned_right(z + w.first, 33) * factor;
    z = next;
    v = of_32(block, v.second * factor, z + w.first);
    w = of_32(block + 32, x + w.second, y + word_at(block + 16));
  }
};

inline Word of_long(const char* text, Word size) {
  constexpr Word seed = 81, y = seed * k1 + 113;
  State state = {seed * k2 + word_at(text), y, mixed(y * k2 + 113) * k2, {0, 0}, {0, 0}};
  for (Word done = 0; done + 64 < size; done += 64) state.take(text + done, k1, 1);
  const Word factor = k1 + ((state.z & 0xFF) << 1);
  state.w.first += (size - 1) % 64;
  state.v.first += state.w.first;
  state.w.first += state.v.first;
  state.take(text + size - 64, factor, 9);
  return joined(joined(state.v.first, state.w.first, factor) + mixed(state.y) * k0 + state.z,
                joined(state.v.second, state.w.second, factor) + state.x, factor);
}

}  // namespace farm

inline Word fingerprint(const char* text, Word size) {
  if (size <= 16) return farm::of_up_to_16(text, size);
  return size <= 64 ? farm::of_up_to_64(text, size) : farm::of_long(text, size);
}

inline Word sip_hash(const char* text, Word size, Word key0, Word key1) {
  Word a = key0 ^ 0x736F6D6570736575, b = key1 ^ 0x646F72616E646F6D;
  Word c = key0 ^ 0x6C7967656E657261, d = key1 ^ 0x7465646279746573;
  const auto stir = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      a += b, b = turned_left(b, 13) ^ a, a = turned_left(a, 32);
      c += d, d = turned_left(d, 16) ^ c;
      a += d, d = turned_left(d, 21) ^ a;
      c += b, b = turned_left(b, 17) ^ c, c = turned_left(c, 32);
    }
  };
  for (Word done = 0; done <= size; done += 8) {
    // The last word ends with the size.
    const Word word = done + 8 <= size ? word_at(text + done) : word_at(text + done, size - done) | size << 56;
    d ^= word;
    stir(2);
    a ^= word;
  }
  c ^= 0xFF;
  stir(4);
  return a ^ b ^ c ^ d;
}

/// What `HashBucket` computes.
struct Buckets {
  Word count;
  bool has_key;
  Word key0, key1;

  Word of_text(const char* text, Word size) const {
    return (has_key ? sip_hash(text, size, key0, key1) : fingerprint(text, size)) % count;
  }
  Word of_number(long long number) const {
    constexpr Word longest = 20;
    char digits[longest] = {};
    Word start = longest, rest = number < 0 ? 0 - static_cast<Word>(number) : number;
    do {
      digits[--start] = static_cast<char>('0' + rest % 10);
      rest /= 10;
    } while (rest > 0);
    if (number < 0) digits[--start] = '-';
    return of_text(digits + start, longest - start);
  }
};

}  // namespace lamina::hashes
