// The string functions that the compiler calls on its own, private to this library. The program's
// may belong to a sanitizer, which must not be entered from the handler or before it has started.
#include <cstddef>

asm(".hidden memcpy, memmove, memset, memcmp, bcmp, memchr, strlen");

namespace {

using Word [[gnu::may_alias, gnu::aligned(1)]] = unsigned long;

// Keeps the optimiser from turning a loop back into a call to the function that holds it.
void KeepLoop() { asm("" ::: "memory"); }

}  // namespace

extern "C" {

void* memcpy(void* to, const void* from, std::size_t bytes) {
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  std::size_t at = 0;
  for (; at + sizeof(Word) <= bytes; at += sizeof(Word), KeepLoop()) {
    *reinterpret_cast<Word*>(target + at) = *reinterpret_cast<const Word*>(source + at);
  }
  for (; at < bytes; ++at, KeepLoop()) target[at] = source[at];
  return to;
}

void* memmove(void* to, const void* from, std::size_t bytes) {
  if (to <= from) return memcpy(to, from, bytes);
  for (; bytes > 0; --bytes, KeepLoop()) {
    static_cast<char*>(to)[bytes - 1] = static_cast<const char*>(from)[bytes - 1];
  }
  return to;
}

void* memset(void* to, int value, std::size_t bytes) {
  auto* target = static_cast<unsigned char*>(to);
  const auto byte = static_cast<unsigned char>(value);
  std::size_t at = 0;
  for (; at + sizeof(Word) <= bytes; at += sizeof(Word), KeepLoop()) {
    *reinterpret_cast<Word*>(target + at) = byte * 0x0101010101010101UL;
  }
  for (; at < bytes; ++at, KeepLoop()) target[at] = byte;
  return to;
}

int memcmp(const void* left, const void* right, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; ++at) {
    const int difference =
        static_cast<const unsigned char*>(left)[at] - static_cast<const unsigned char*>(right)[at];
    if (difference != 0) return difference;
  }
  return 0;
}

int bcmp(const void* left, const void* right, std::size_t bytes) {
  return memcmp(left, right, bytes);
}

const void* memchr(const void* text, int wanted, std::size_t bytes) {
  for (const auto* at = static_cast<const unsigned char*>(text); bytes > 0; --bytes, ++at) {
    if (*at == static_cast<unsigned char>(wanted)) return at;
  }
  return nullptr;
}

std::size_t strlen(const char* text) {
  std::size_t length = 0;
  for (; text[length] != '\0'; KeepLoop()) ++length;
  return length;
}

}  // extern "C"
