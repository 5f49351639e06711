#include "simulate/rules/names.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <bit>

#include "binary/demangle.h"

namespace stallprof::simulate {
namespace {

constexpr std::array kKindNames = {"function", "data structure", "field", "region"};

}  // namespace

bool Name::Matches(const std::string& name) const {
  const auto fits = [this](const char* whole) {
    return text == whole || (ignores_case && strcasecmp(text.c_str(), whole) == 0) ||
           (IsGlob() && fnmatch(text.c_str(), whole, 0) == 0);
  };
  if (fits(name.c_str())) return true;
  if (kind == Kind::kRegion || name.find(' ') < name.find('<')) return false;
  if (kind == Kind::kFunction && fits(std::string(binary::UnqualifiedName(name)).c_str())) {
    return true;
  }
  const char* separators = kind == Kind::kFunction ? ":" : ":.>%";
  for (std::size_t at = name.find_first_of(separators); at != std::string::npos;
       at = name.find_first_of(separators, at + 1)) {
    if (fits(name.c_str() + at + 1)) return true;
  }
  return false;
}

std::string Name::Absence() const {
  return fmt::format("no {} is called '{}'", kKindNames[static_cast<int>(kind)], text);
}

absl::StatusOr<NameSet> Names::Add(Name::Kind kind, const std::string& text, const Spot& spot) {
  const auto known = std::ranges::find_if(
      names_, [&](const Name& name) { return name.kind == kind && name.text == text; });
  const std::size_t index = known - names_.begin();
  if (index == kMost) {
    return spot.Error(fmt::format("a run can have {} names, and this is one more", kMost),
                      "Join some with a glob, or make several runs.");
  }
  if (known == names_.end()) names_.push_back({kind, text, spot});
  return NameSet{1} << index;
}

NameSet Names::Take(Name::Kind kind, Scanner& scanner) {
  const Spot spot = scanner.spot();
  const char* remedy = "Put it in quotes if it has spaces or signs, or is a keyword.";
  const std::string what = fmt::format("the name of a {}", kKindNames[static_cast<int>(kind)]);
  for (const char* keyword : {"do", "and", "or"}) {
    if (scanner.Sees(keyword)) scanner.FailExpecting(what, remedy);
  }
  const std::string text = scanner.TakeName(what, remedy);
  if (!scanner.status().ok()) return 0;
  const absl::StatusOr<NameSet> added = Add(kind, text, spot);
  if (!added.ok()) scanner.Fail(added.status());
  return added.value_or(0);
}

NameSet Names::Matching(Name::Kind kind, const std::string& name) const {
  NameSet set = 0;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (names_[i].kind == kind && names_[i].Matches(name)) set |= NameSet{1} << i;
  }
  return set;
}

NameSet Names::OfKind(Name::Kind kind) const {
  NameSet set = 0;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (names_[i].kind == kind) set |= NameSet{1} << i;
  }
  return set;
}

const Name& Names::FirstOf(NameSet set) const { return names_[std::countr_zero(set)]; }

}  // namespace stallprof::simulate
