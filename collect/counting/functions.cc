#include "collect/counting/functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "binary/binary.h"
#include "binary/demangle.h"
#include "collect/program.h"
#include "events/spelling.h"

namespace stallprof::collect {
namespace {

struct SymbolList {
  std::vector<std::string> names;  // Several for each symbol.
  std::vector<FunctionEntry> entries;
  std::vector<bool> is_indirect;

  // The pieces that a compiler splits off a function are reached from its entry.
  void Add(const std::filesystem::path& path) {
    std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(path);
    if (elf == nullptr) return;
    const std::filesystem::path canonical = std::filesystem::canonical(path);
    const std::unique_ptr<binary::Binary> file = binary::Binary::Of(std::move(elf), path);
    std::vector<binary::ElfSymbol> symbols = file->elf().Symbols();
    std::ranges::copy(file->function_symbols(), std::back_inserter(symbols));
    for (const binary::ElfSymbol& symbol : symbols) {
      const auto segment = std::ranges::find_if(file->elf().Segments(), [&](const auto& own) {
        return own.is_code && own.range.Holds(symbol.range.start);
      });
      const auto has = [&symbol](const char* word) {
        return symbol.name.find(word) != std::string_view::npos;
      };
      if (!symbol.is_function || segment == file->elf().Segments().end() || has(".cold") ||
          has(".part."))
        continue;
      const std::string name = file->FunctionNameAt(symbol.range.start);
      for (const std::string_view alias :
           {std::string_view(name), binary::UnqualifiedName(name), symbol.name}) {
        names.emplace_back(alias);
        entries.push_back(
            {name, canonical, symbol.range.start - segment->range.start + segment->file_offset});
        is_indirect.push_back(symbol.is_indirect);
      }
    }
  }
};

}  // namespace

absl::StatusOr<std::vector<FunctionEntry>> FindEntries(const std::vector<std::string>& names,
                                                       const std::filesystem::path& program) {
  std::map<std::string, SymbolList> lists;  // By file; that of no name has all the libraries.
  const auto list_of = [&](const std::string& file) -> const SymbolList& {
    const auto [known, is_new] = lists.try_emplace(file);
    for (const std::string& path : !is_new        ? std::vector<std::string>()
                                   : file.empty() ? LibrariesOf(program)
                                                  : std::vector{file}) {
      known->second.Add(path);
    }
    return known->second;
  };
  std::map<std::pair<std::string, std::uint64_t>, FunctionEntry> found;
  for (const std::string& text : names) {
    const std::size_t at = text.find('@');
    const std::string name = text.substr(0, at);
    const SymbolList& first =
        list_of(at == std::string::npos ? program.string() : text.substr(at + 1));
    const SymbolList* list = &first;
    std::vector<bool> marks(list->names.size());
    if (!events::MarkMatches(name, list->names, false, marks) && at == std::string::npos) {
      list = &list_of("");
      marks.assign(list->names.size(), false);
      events::MarkMatches(name, list->names, false, marks);
    }
    if (std::ranges::count(marks, true) == 0) {
      return absl::FailedPreconditionError(fmt::format(
          "cannot count '{}': {} has no such function.\n{}", name,
          at == std::string::npos ? program.filename().string() + ", with its libraries,"
                                  : text.substr(at + 1),
          events::NearestOr(name, first.names,
                            "It may be inlined everywhere, or stripped. For one in another file, "
                            "write NAME@FILE.")));
    }
    for (std::size_t i = 0; i < marks.size(); ++i) {
      if (!marks[i]) continue;
      if (list->is_indirect[i]) {
        return absl::FailedPreconditionError(
            fmt::format("cannot count '{}': it only chooses among versions for different "
                        "CPUs.\nName the version "
                        "that --view functions shows.",
                        name));
      }
      found.try_emplace({list->entries[i].file, list->entries[i].file_offset}, list->entries[i]);
    }
  }
  std::vector<FunctionEntry> entries;
  entries.reserve(found.size());
  for (const auto& [place, entry] : found) entries.push_back(entry);
  return entries;
}

}  // namespace stallprof::collect
