#include "simulate/rules/name_check.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <dwarf.h>

#include <algorithm>

#include "binary/binary.h"
#include "binary/debug_info.h"
#include "binary/demangle.h"
#include "binary/dwarf_entry.h"
#include "collect/program.h"
#include "events/spelling.h"

namespace stallprof::simulate {
namespace {

// What some files call their functions, variables and fields, and the texts that they hold.
class Vocabulary {
 public:
  void Add(const std::string& path, bool is_program);
  // Whether a word is the name, or the last part of it. `name` then knows if case matters.
  bool Has(Name& name) const;
  std::vector<std::string> WordsFor(Name::Kind kind) const;

  bool can_run_other_code = false;

 private:
  using Words = absl::flat_hash_set<std::string>;

  void AddEntries(Dwarf_Die parent, int depth);
  void AddTexts(const binary::ElfFile& elf);
  std::vector<const Words*> SetsFor(Name::Kind kind) const;

  Words functions_;
  Words variables_;
  Words fields_;
  Words texts_;
};

void Vocabulary::AddEntries(Dwarf_Die parent, int depth) {
  binary::ForEachChild(parent, [&](Dwarf_Die& entry) {
    const int tag = dwarf_tag(&entry);
    Words* words = tag == DW_TAG_subprogram                                   ? &functions_
                   : tag == DW_TAG_variable || tag == DW_TAG_formal_parameter ? &variables_
                   : tag == DW_TAG_member                                     ? &fields_
                                                                              : nullptr;
    const char* name = words == nullptr ? nullptr : dwarf_diename(&entry);
    if (name != nullptr) words->emplace(name);
    if (depth < binary::kMaxNesting) AddEntries(entry, depth + 1);
  });
}

// Of a file that uses stallprof.h, and so may name regions and data.
void Vocabulary::AddTexts(const binary::ElfFile& elf) {
  for (const binary::Segment& segment : elf.Segments()) {
    std::string text;
    for (const std::uint8_t byte : segment.bytes) {
      if (byte >= ' ' && byte != 0x7f) {
        text += static_cast<char>(byte);
      } else if (!text.empty()) {
        texts_.insert(std::exchange(text, {}));
      }
    }
  }
}

void Vocabulary::Add(const std::string& path, bool is_program) {
  std::unique_ptr<binary::ElfFile> opened = binary::ElfFile::Open(path);
  can_run_other_code |= opened == nullptr;
  if (opened == nullptr) return;
  const std::unique_ptr<binary::Binary> file = binary::Binary::Of(std::move(opened), path);
  const binary::ElfFile& elf = file->elf();
  for (const binary::ElfSymbol& symbol : file->function_symbols()) {
    functions_.insert(file->FunctionNameAt(symbol.range.start));
  }
  for (const binary::ElfSymbol& symbol : elf.Symbols()) {
    if (symbol.is_function) {
      functions_.emplace(symbol.name);
    } else if (const auto variable = file->VariableAt(symbol.range.start)) {
      variables_.insert(variable->name);
    }
  }
  for (const binary::ImportSlot& slot : elf.ImportSlots()) {
    if (slot.name == "confstr" && elf.HasSection(".rodata")) AddTexts(elf);
    for (const char* call : {"dlopen", "dlmopen", "exec", "posix_spawn", "system", "popen"}) {
      can_run_other_code |= is_program && slot.name.starts_with(call);
    }
  }
  const bool has_own_dwarf = is_program || elf.HasSection(".debug_info");
  const binary::DebugInfo* dwarf = has_own_dwarf ? file->debug_info() : nullptr;
  Dwarf_Die entry;
  for (Dwarf_CU* unit = nullptr;
       dwarf != nullptr &&
       dwarf_get_units(dwarf->handle(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
    AddEntries(binary::WholeUnit(entry), 0);
  }
}

// A heap structure goes by the function that allocates it too.
std::vector<const Vocabulary::Words*> Vocabulary::SetsFor(Name::Kind kind) const {
  switch (kind) {
    case Name::Kind::kFunction:
      return {&functions_};
    case Name::Kind::kData:
      return {&variables_, &fields_, &functions_, &texts_};
    case Name::Kind::kField:
      return {&fields_};
    default:
      return {&texts_};
  }
}

bool Vocabulary::Has(Name& name) const {
  // DWARF has the parts of `grid->cells` and `solver::step` apart, and nothing has `f < g (a.c:1)`.
  Name last = name;
  if (name.kind != Name::Kind::kRegion) {
    last.text.erase(std::min(last.text.find_first_of(" <["), last.text.size()));
    last.text.erase(0, last.text.find_last_of(":.>%") + 1);
    if (last.text.empty() || absl::ascii_isdigit(last.text[0]) || name.text[0] == '/') return true;
  }
  for (const bool ignores_case : {false, true}) {
    last.ignores_case = ignores_case;
    for (const Words* words : SetsFor(name.kind)) {
      // Fortran's texts have nothing between them, and a glob may be for a text that is put
      // together.
      const auto fits = [&](const std::string& word) {
        if (words != &texts_) return last.Matches(word);
        return name.IsGlob() || word.find(name.text) != std::string::npos;
      };
      if (std::ranges::none_of(*words, fits)) continue;
      name.ignores_case = ignores_case;
      return true;
    }
  }
  return false;
}

std::vector<std::string> Vocabulary::WordsFor(Name::Kind kind) const {
  std::vector<std::string> all;
  for (const Words* words : SetsFor(kind)) {
    if (words != &texts_ || kind == Name::Kind::kRegion) {
      all.insert(all.end(), words->begin(), words->end());
    }
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace

absl::Status CheckNames(const std::filesystem::path& program, Names& names) {
  if (names.all().empty()) return absl::OkStatus();
  Vocabulary own;
  own.Add(program, /*is_program=*/true);
  std::optional<Vocabulary> shared;
  absl::Status status;
  for (Name& name : names.all()) {
    if (own.Has(name)) continue;
    if (!shared) {
      shared.emplace();
      for (const std::string& path : collect::LibrariesOf(program))
        shared->Add(path, /*is_program=*/false);
    }
    if (shared->Has(name)) continue;
    const std::string advice =
        name.kind == Name::Kind::kRegion
            ? "Mark it with stallprof_region_begin. For a name that is put together, use a glob."
            : "Build the program with -g, and check the name.";
    status.Update(name.spot.Error(
        name.Absence() + " in " + program.filename().string() + " or its libraries",
        events::NearestOr(name.text, own.WordsFor(name.kind),
                          events::NearestOr(name.text, shared->WordsFor(name.kind), advice))));
  }
  return !status.ok() && own.can_run_other_code ? absl::UnavailableError(status.message()) : status;
}

}  // namespace stallprof::simulate
