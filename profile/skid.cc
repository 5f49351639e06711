#include "profile/skid.h"

#include <algorithm>
#include <cstring>

namespace stallprof::profile {
namespace {

// The calls that a thread can go down in the time that an interrupt takes.
constexpr std::size_t kDeepestSkid = 8;

}  // namespace

bool HasCallTo(std::string_view architecture, std::span<const std::uint8_t> code,
               std::uint64_t start, std::uint64_t target) {
  const auto word_at = [code](std::size_t at) {
    std::int32_t word = 0;
    std::memcpy(&word, &code[at], sizeof word);
    return word;
  };
  if (architecture == "aarch64") {  // B and BL, with a signed 26-bit count of instructions.
    for (std::size_t at = 0; at + 4 <= code.size(); at += 4) {
      const std::int32_t word = word_at(at);
      if ((word & 0x7c000000) == 0x14000000 && start + at + ((word << 6) >> 4) == target)
        return true;
    }
    return false;
  }
  for (std::size_t at = 0; at + 5 <= code.size(); ++at) {  // CALL and JMP, with 32 bits.
    if ((code[at] & 0xfe) == 0xe8 && start + at + 5 + word_at(at + 1) == target) return true;
  }
  return false;
}

std::optional<binary::AddressRange> SkidMender::FunctionAround(CodeAddress at) {
  const binary::Binary* file = modules_.BinaryOf(at.module);
  return file == nullptr ? std::nullopt : file->FunctionRangeAt(at.address);
}

bool SkidMender::Calls(CodeAddress caller, std::uint64_t target) {
  const std::optional<binary::AddressRange> range = FunctionAround(caller);
  if (!range) return false;
  const auto [known, is_new] = calls_.try_emplace({{caller.module, range->start}, target});
  if (is_new) {
    known->second = HasCallTo(architecture_, modules_.BinaryOf(caller.module)->elf().Bytes(*range),
                              range->start, target);
  }
  return known->second;
}

void SkidMender::Mend(std::vector<CodeAddress>& frames) {
  const CodeAddress exact = frames.back();
  frames.pop_back();
  const std::optional<binary::AddressRange> own = FunctionAround(exact);
  const auto last = frames.rbegin() + std::min<std::ptrdiff_t>(std::ssize(frames), kDeepestSkid);
  const auto same = std::find_if(frames.rbegin(), last, [&](CodeAddress at) {
    return at.module == exact.module &&
           (!own || (at.address >= own->start && at.address < own->end));
  });
  const auto caller = std::find_if(frames.rbegin(), same, [&](CodeAddress at) {
    return own && at.module == exact.module && Calls(at, own->start);
  });
  // With no sign of either, it has returned from a call through a pointer.
  if (same != last) {
    frames.erase(std::prev(same.base()), frames.end());
  } else if (caller != last) {
    frames.erase(caller.base(), frames.end());
  }
  frames.push_back(exact);
}

}  // namespace stallprof::profile
