#include "events/toml_file.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>

#include "events/spelling.h"

#define TOML_HEADER_ONLY 1
#define TOML_EXCEPTIONS 0
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8
#include <toml++/toml.h>

namespace stallprof::events {
namespace {

constexpr std::size_t kLargestFileBytes = std::size_t{256} * 1024;
// toml++ recurses once for each part of a dotted key, with no limit of its own.
constexpr std::size_t kLongestLineBytes = 4096;

std::string WithoutControls(std::string_view text) {
  std::string printable(text);
  std::replace_if(printable.begin(), printable.end(), absl::ascii_iscntrl, '?');
  return printable;
}

TomlField FieldOf(const std::string& name, std::uint32_t line, const toml::node& node) {
  using enum TomlField::Type;
  TomlField field{name, line, kOther, node.value_or(std::string()), node.value<double>()};
  if (node.is_string()) {
    field.type = kText;
  } else if (const auto* flag = node.as_boolean()) {
    field = {name, line, kFlag, "", flag->get() ? 1 : 0};
  } else if (const auto* integer = node.as_integer();
             integer != nullptr && integer->flags() == toml::value_flags::format_as_hexadecimal) {
    field.type = kHexadecimal;
    field.text = fmt::format("{:#x}", integer->get());
  } else if (node.is_number()) {
    field.type = kNumber;
  } else if (const toml::array* list = node.as_array()) {
    field.type = kList;
    for (const toml::node& item : *list) {
      field.inner.push_back(FieldOf(name, item.source().begin.line, item));
    }
  } else if (const toml::table* table = node.as_table()) {
    field.type = kTable;
    std::map<toml::source_position, TomlField> by_position;  // toml++ sorts them by name.
    for (const auto& [key, value] : *table) {
      TomlField& inner = by_position[key.source().begin] =
          FieldOf(absl::AsciiStrToLower(std::string(key.str())), key.source().begin.line, value);
      inner.spelling = key.str();
    }
    for (auto& [position, inner] : by_position) field.inner.push_back(std::move(inner));
  }
  return field;
}

}  // namespace

absl::Status ErrorInFile(const std::filesystem::path& path, std::uint32_t line,
                         std::string_view cause, std::string_view remedy) {
  return absl::InvalidArgumentError(fmt::format("{}:{}: {}.\n{}", path.string(), line,
                                                WithoutControls(cause), WithoutControls(remedy)));
}

std::string TomlFile::ReadText() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path_.c_str(), "re"),
                                                               std::fclose);
  std::string text;
  std::array<char, 4096> block;
  while (stream != nullptr && text.size() <= kLargestFileBytes && std::feof(stream.get()) == 0 &&
         std::ferror(stream.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), stream.get()));
  }
  if (stream == nullptr || std::ferror(stream.get()) != 0) {
    status_ = absl::InvalidArgumentError(
        fmt::format("cannot read the {} {}: {}.\nCheck its path, which {}, and its permissions.",
                    kind_, path_.string(), std::strerror(errno), origin_));
  }
  std::uint32_t line = 1;
  for (std::size_t begin = 0; begin < text.size() && status_.ok(); ++line) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    if (end - begin > kLongestLineBytes) {
      Fail(line, fmt::format("the line is longer than {} bytes", kLongestLineBytes),
           fmt::format("Check that this is the right {}, and split long values or lists.", kind_));
    }
    begin = end + 1;
    if (std::min(begin, text.size()) > kLargestFileBytes) {
      Fail(line, fmt::format("the file is larger than {} KiB", kLargestFileBytes >> 10),
           fmt::format("Check that this is the right {}, and split it if so.", kind_));
    }
  }
  return text;
}

std::vector<TomlField> TomlFile::Parse(bool only_head) {
  std::string text = ReadText();
  if (!status_.ok()) return {};
  if (only_head) text.resize(std::min(text.find("\n["), text.size()));
  const toml::parse_result document = toml::parse(text);
  if (document) return Section(FieldOf("", 0, document.table()));
  std::string cause(document.error().description());
  if (!cause.empty()) cause[0] = absl::ascii_tolower(cause[0]);
  Fail(document.error().source().begin.line, cause,
       fmt::format("The {} must be TOML in UTF-8, with its texts in quotes.", kind_));
  return {};
}

void TomlFile::Fail(std::uint32_t line, std::string_view cause, std::string_view remedy) {
  status_.Update(ErrorInFile(path_, line, cause, remedy));
}

void TomlFile::WrongType(const TomlField& field, std::string_view wanted,
                         std::string_view example) {
  Fail(field.line, fmt::format("'{}' must be {}", field.name, wanted),
       fmt::format("Write it like this: {}", example));
}

void TomlFile::UnknownKey(const TomlField& field, const std::vector<std::string>& known,
                          std::string_view advice) {
  if (!status_.ok()) return;
  const std::vector<std::string> nearest = NearestNames(field.name, known);
  Fail(field.line, fmt::format("unknown key '{}'", field.name),
       (nearest.empty() ? fmt::format("The keys here are: {}.", fmt::join(known, ", "))
                        : fmt::format("Did you mean '{}'?", nearest[0])) +
           (advice.empty() ? "" : " " + std::string(advice)));
}

std::vector<TomlField> TomlFile::Section(const TomlField& field) {
  if (field.type != TomlField::Type::kTable) {
    WrongType(field, "a table", fmt::format("[{}]", field.name));
    return {};
  }
  std::map<std::string, std::uint32_t> lines;
  for (const TomlField& inner : field.inner) {
    if (const auto [first, is_new] = lines.emplace(inner.name, inner.line); !is_new) {
      Fail(inner.line, fmt::format("'{}' is also on line {}", inner.name, first->second),
           "Rename or remove one: letter case does not tell names apart.");
    }
  }
  return field.inner;
}

std::string TomlFile::Text(const TomlField& field) {
  if (field.type != TomlField::Type::kText ||
      std::ranges::any_of(field.text, absl::ascii_iscntrl)) {
    WrongType(field, "one line of text in quotes", fmt::format("{} = \"...\"", field.name));
  }
  return std::string(absl::StripAsciiWhitespace(field.text));
}

std::vector<std::string> TomlFile::Texts(const TomlField& field) {
  if (field.type == TomlField::Type::kText) return {Text(field)};
  if (field.type != TomlField::Type::kList || field.inner.empty() ||
      std::ranges::count(field.inner, TomlField::Type::kText, &TomlField::type) !=
          std::ssize(field.inner)) {
    WrongType(field, "a list of one or more texts in quotes",
              fmt::format(R"({} = ["...", "..."])", field.name));
    return {};
  }
  std::vector<std::string> texts;
  texts.reserve(field.inner.size());
  for (const TomlField& item : field.inner) texts.push_back(Text(item));
  return texts;
}

double TomlFile::Number(const TomlField& field, double least, double most) {
  if (field.type != TomlField::Type::kFlag && field.number >= least && field.number <= most) {
    return *field.number;
  }
  WrongType(field, fmt::format("a number from {} to {}, without quotes", least, most),
            fmt::format("{} = {}", field.name, least));
  return least;
}

bool TomlFile::Flag(const TomlField& field) {
  if (field.type != TomlField::Type::kFlag) {
    WrongType(field, "true or false, without quotes", fmt::format("{} = false", field.name));
  }
  return field.number == 1;
}

}  // namespace stallprof::events
