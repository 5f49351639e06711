// Reads the TOML files that users write, with errors that name the file, the line and a remedy.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stallprof::events {

struct TomlField {
  enum class Type { kText, kNumber, kHexadecimal, kFlag, kList, kTable, kOther };

  std::string name;  // In lower case. The items of a list have the list's.
  std::uint32_t line = 0;
  Type type = Type::kTable;
  std::string text;              // Of a number in hexadecimal too.
  std::optional<double> number;  // Of a flag too.
  std::vector<TomlField> inner;  // In the file's order.
  std::string spelling;          // Of its name, as it was written.
};

// It keeps the first error and reads on, which spares every step a check.
class TomlFile {
 public:
  // `kind` is as in "metric file", and `origin` says where its path came from.
  TomlFile(std::filesystem::path path, std::string kind, std::string origin)
      : path_(std::move(path)), kind_(std::move(kind)), origin_(std::move(origin)) {}

  // The top-level fields; with `only_head`, those before the first table.
  std::vector<TomlField> Parse(bool only_head = false);
  const absl::Status& status() const { return status_; }

  void Fail(std::uint32_t line, std::string_view cause, std::string_view remedy);
  void WrongType(const TomlField& field, std::string_view wanted, std::string_view example);
  void UnknownKey(const TomlField& field, const std::vector<std::string>& known,
                  std::string_view advice = "");

  std::vector<TomlField> Section(const TomlField& field);
  std::string Text(const TomlField& field);
  std::vector<std::string> Texts(const TomlField& field);  // One text stands for a list of one.
  double Number(const TomlField& field, double least, double most);
  bool Flag(const TomlField& field);

 private:
  std::string ReadText();

  std::filesystem::path path_;
  std::string kind_;
  std::string origin_;
  absl::Status status_;
};

absl::Status ErrorInFile(const std::filesystem::path& path, std::uint32_t line,
                         std::string_view cause, std::string_view remedy);

}  // namespace stallprof::events
