#include "simulate/rules/scanner.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "events/spelling.h"
#include "simulate/model/machine.h"

namespace stallprof::simulate {
namespace {

constexpr std::string_view kSigns = "()<>=!,;&|\"'";

bool IsInWord(char letter) {
  return !absl::ascii_isspace(letter) && kSigns.find(letter) == std::string_view::npos;
}

std::size_t Characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

absl::Status Spot::Error(std::string_view cause, std::string_view remedy) const {
  constexpr std::size_t kShownBefore = 45;
  constexpr std::size_t kShownBytes = 72;
  const std::size_t first =
      text.size() <= kShownBytes ? 0 : offset - std::min(offset, kShownBefore);
  std::string shown = text.substr(first, kShownBytes);
  std::replace_if(shown.begin(), shown.end(), absl::ascii_iscntrl, ' ');
  return absl::InvalidArgumentError(fmt::format(
      "{}, column {}: {}.\n{}\n{}^\n{}", option, Characters(text.substr(0, offset)) + 1, cause,
      shown, std::string(Characters(shown.substr(0, offset - first)), ' '), remedy));
}

Scanner::Scanner(std::string option, std::string text)
    : option_(std::move(option)), text_(std::move(text)) {
  if (text_.starts_with("\xef\xbb\xbf")) text_.erase(0, 3);
  if (text_.size() > kLongestRule) {
    Fail({option_, text_, kLongestRule}, fmt::format("the rule is over {} bytes", kLongestRule),
         "Split it into several.");
  }
  Advance();
}

void Scanner::Advance() {
  word_.clear();
  is_quoted_ = false;
  if (!status_.ok()) return;
  for (begin_ = end_; begin_ < text_.size() && absl::ascii_isspace(text_[begin_]);) ++begin_;
  end_ = begin_;
  const std::string_view rest = std::string_view(text_).substr(begin_);
  if (rest.empty()) return;
  if (rest[0] == '"' || rest[0] == '\'') {
    const std::size_t close = rest.find(rest[0], 1);
    if (close == std::string_view::npos) {
      return Fail(spot(), "this quote is never closed", "Add the closing one.");
    }
    word_ = rest.substr(1, close - 1);
    is_quoted_ = true;
    end_ += close + 1;
    return;
  }
  std::size_t length = 0;
  while (length < rest.size() && IsInWord(rest[length])) {
    length += rest.substr(length).starts_with("->") ? 2 : 1;
  }
  if (length == 0) {
    const std::string_view two = rest.substr(0, 2);
    const bool is_double =
        two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "&&" || two == "||";
    length = is_double ? 2 : 1;
  }
  word_ = rest.substr(0, length);
  end_ += length;
}

std::string Scanner::Take() {
  std::string taken = word_;
  Advance();
  return taken;
}

bool Scanner::Sees(std::string_view word) const {
  return !is_quoted_ && absl::EqualsIgnoreCase(word_, std::string(word));
}

bool Scanner::Accept(std::string_view word) {
  if (!Sees(word)) return false;
  Advance();
  return true;
}

void Scanner::Expect(std::string_view word, std::string_view remedy) {
  if (!Accept(word)) FailExpecting(fmt::format("'{}'", word), remedy);
}

std::size_t Scanner::Choose(std::string_view what, const std::vector<std::string>& words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (Accept(words[i])) return i;
  }
  const std::string all = fmt::format("Choose from: {}.", fmt::join(words, ", "));
  FailExpecting(what, word_.size() < 2 ? all : events::NearestOr(word_, words, all));
  return 0;
}

std::string Scanner::TakeName(std::string_view what, std::string_view remedy) {
  if (word_.empty() || (!is_quoted_ && !IsInWord(word_[0]))) FailExpecting(what, remedy);
  return Take();
}

std::uint64_t Scanner::TakeCount() {
  std::string digits = absl::AsciiStrToLower(word_);
  std::erase(digits, '_');
  const std::size_t power = std::string("kmg").find(digits.empty() ? ' ' : digits.back());
  if (power != std::string::npos)
    digits.replace(digits.size() - 1, 1, fmt::format("e{}", 3 * power + 3));
  std::uint64_t whole = 0;
  double number = 0;
  if (!absl::SimpleAtoi(digits, &whole)) {
    if (absl::SimpleAtod(digits, &number) && number >= 0 && number < 1e19 &&
        number == std::floor(number)) {
      whole = static_cast<std::uint64_t>(number);
    } else {
      FailExpecting("a whole number", "Write one like 1000, 1e6 or 2M.");
    }
  }
  Advance();
  return whole;
}

std::uint64_t Scanner::TakeBytes(std::uint64_t most) {
  const std::uint64_t bytes = ParseBytes(word_).value_or(0);
  if (bytes == 0 || bytes > most) {
    FailExpecting("a size", fmt::format("Write one like 64 or 4KiB, up to {}.", BytesText(most)));
  }
  Advance();
  return bytes;
}

void Scanner::Fail(const absl::Status& error) {
  status_.Update(error);
  word_.clear();
  is_quoted_ = false;
}

void Scanner::FailExpecting(std::string_view what, std::string_view remedy) {
  Fail(spot(),
       fmt::format("expected {}, but {}", what,
                   AtEnd() ? "the rule ends" : fmt::format("found '{}'", word_)),
       remedy);
}

}  // namespace stallprof::simulate
