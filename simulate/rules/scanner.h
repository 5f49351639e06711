// Cuts a rule into words, and makes errors that point at their column.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stallprof::simulate {

// A place in what the user typed.
struct Spot {
  std::string option;  // As in "--probe".
  std::string text;
  std::size_t offset = 0;

  absl::Status Error(std::string_view cause, std::string_view remedy) const;
};

// It keeps the first error and then seems to be at the end, which spares every step a check.
class Scanner {
 public:
  static constexpr std::size_t kLongestRule = 4096;

  Scanner(std::string option, std::string text);

  const absl::Status& status() const { return status_; }
  Spot spot() const { return {option_, text_, begin_}; }  // Of the next word.
  bool AtEnd() const { return word_.empty() && !is_quoted_; }
  const std::string& Peek() const { return word_; }
  std::string Take();

  // For a keyword or a sign, in any letter case.
  bool Sees(std::string_view word) const;
  bool Accept(std::string_view word);
  void Expect(std::string_view word, std::string_view remedy);
  // Takes one of `words`, and gives its index.
  std::size_t Choose(std::string_view what, const std::vector<std::string>& words);

  // A word that is no sign, or any text in quotes.
  std::string TakeName(std::string_view what, std::string_view remedy);
  std::uint64_t TakeCount();                    // 1000, 1e6, or 2M for two million.
  std::uint64_t TakeBytes(std::uint64_t most);  // At least 1.

  void Fail(const absl::Status& error);
  void Fail(const Spot& at, std::string_view cause, std::string_view remedy) {
    Fail(at.Error(cause, remedy));
  }
  // "expected WHAT, but found ...", at the next word.
  void FailExpecting(std::string_view what, std::string_view remedy);

 private:
  void Advance();

  std::string option_;
  std::string text_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::string word_;
  bool is_quoted_ = false;
  absl::Status status_;
};

}  // namespace stallprof::simulate
