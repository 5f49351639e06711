#include "sampler/symbols.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstdint>

#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

// A loaded module's dynamic symbols, found through its GNU hash table or else its System V one.
class SymbolTable {
 public:
  explicit SymbolTable(const link_map& module) {
    for (const Elf64_Dyn* entry = module.l_ld; entry != nullptr && entry->d_tag != DT_NULL;
         ++entry) {
      // The loader relocates these entries in place, unless they are read-only as in the vDSO.
      const Elf64_Addr value = entry->d_un.d_ptr;
      const Elf64_Addr address = value < module.l_addr ? value + module.l_addr : value;
      if (entry->d_tag == DT_SYMTAB) symbols_ = reinterpret_cast<Elf64_Sym*>(address);
      if (entry->d_tag == DT_STRTAB) names_ = reinterpret_cast<const char*>(address);
      if (entry->d_tag == DT_VERSYM) versions_ = reinterpret_cast<const Elf64_Half*>(address);
      if (entry->d_tag == DT_VERDEF) definitions_ = reinterpret_cast<const char*>(address);
      if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = reinterpret_cast<const Elf64_Word*>(address);
      if (entry->d_tag == DT_HASH) sysv_hash_ = reinterpret_cast<const Elf64_Word*>(address);
    }
  }

  const Elf64_Sym* Find(std::string_view name, bool is_old) const {
    if (gnu_hash_ != nullptr) {
      std::uint32_t hash = 5381;
      for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
      const Elf64_Sym* found = nullptr;
      ForEachInBucket(hash % gnu_hash_[0], [&](Elf64_Word index, Elf64_Word chained_hash) {
        if ((chained_hash | 1) == (hash | 1) && Defines(index, name, is_old))
          found = &symbols_[index];
      });
      return found;
    }
    for (Elf64_Word index = 0; sysv_hash_ != nullptr && index < sysv_hash_[1]; ++index) {
      if (Defines(index, name, is_old)) return &symbols_[index];
    }
    return nullptr;
  }

  // Undefined symbols come before those of a GNU hash table.
  bool Imports(std::string_view name) const {
    const Elf64_Word* table = gnu_hash_ != nullptr ? gnu_hash_ : sysv_hash_;
    for (Elf64_Word index = 1; table != nullptr && index < table[1]; ++index) {
      const Elf64_Sym& symbol = symbols_[index];
      if (symbol.st_shndx == SHN_UNDEF && name == names_ + symbol.st_name) return true;
    }
    return false;
  }

  bool DefinesVersion(std::string_view name) const {
    for (const char* at = definitions_; at != nullptr;) {
      const auto& version = *reinterpret_cast<const Elf64_Verdef*>(at);
      if (name == names_ + reinterpret_cast<const Elf64_Verdaux*>(at + version.vd_aux)->vda_name) {
        return true;
      }
      at = version.vd_next == 0 ? nullptr : at + version.vd_next;
    }
    return false;
  }

  template <typename Visit>
  void ForEachExport(Visit visit) const {
    for (Elf64_Word bucket = 0; gnu_hash_ != nullptr && bucket < gnu_hash_[0]; ++bucket) {
      ForEachInBucket(bucket, [&](Elf64_Word index, Elf64_Word /*hash*/) {
        visit(symbols_[index], std::string_view(names_ + symbols_[index].st_name));
      });
    }
  }

 private:
  // The table holds: bucket count, first hashed symbol, Bloom words, shift, filter, buckets,
  // chains.
  template <typename Visit>
  void ForEachInBucket(Elf64_Word bucket, Visit visit) const {
    const Elf64_Word* buckets = gnu_hash_ + 4 + std::size_t{2} * gnu_hash_[2];
    const Elf64_Word* chains = buckets + gnu_hash_[0];
    for (Elf64_Word index = buckets[bucket]; index != 0 && index >= gnu_hash_[1]; ++index) {
      const Elf64_Word hash = chains[index - gnu_hash_[1]];
      visit(index, hash);
      if ((hash & 1) != 0) break;
    }
  }

  bool Defines(Elf64_Word index, std::string_view name, bool is_old) const {
    constexpr Elf64_Half kNotDefaultVersion = 0x8000;
    const Elf64_Sym& symbol = symbols_[index];
    return symbol.st_shndx != SHN_UNDEF && symbol.st_value != 0 &&
           (versions_ != nullptr && (versions_[index] & kNotDefaultVersion) != 0) == is_old &&
           name == names_ + symbol.st_name;
  }

  Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const Elf64_Half* versions_ = nullptr;
  const char* definitions_ = nullptr;
  const Elf64_Word* gnu_hash_ = nullptr;
  const Elf64_Word* sysv_hash_ = nullptr;
};

template <typename Accept>
Symbol FindFrom(const link_map* module, std::string_view name, Accept accept,
                const link_map* last = nullptr, bool is_old = false) {
  for (; module != nullptr; module = module == last ? nullptr : module->l_next) {
    const Elf64_Sym* symbol = accept(*module) ? SymbolTable(*module).Find(name, is_old) : nullptr;
    if (symbol == nullptr) continue;
    auto* address = reinterpret_cast<void*>(module->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) {
      address = reinterpret_cast<void* (*)(unsigned long)>(address)(getauxval(AT_HWCAP));
    }
    return {address, module};
  }
  return {};
}

bool NameHas(const link_map& module, std::string_view part) {
  const std::string_view path = module.l_name;
  return path.find(part, path.rfind('/') + 1) != std::string_view::npos;
}

Symbol FindAfterOwn(const link_map* last, std::string_view name, bool is_old) {
  const link_map* own = OwnModule();
  return FindFrom(
      own == nullptr ? nullptr : own->l_next, name,
      [](const link_map& module) { return !NameHas(module, "linux-vdso"); }, last, is_old);
}

}  // namespace

const link_map* OwnModule() {
  const link_map* module = _r_debug.r_map;
  while (module != nullptr && module->l_ld != _DYNAMIC) module = module->l_next;
  return module;
}

Symbol FindNext(std::string_view name) { return FindNextUpTo(nullptr, name); }

Symbol FindNextUpTo(const link_map* last, std::string_view name) {
  return FindAfterOwn(last, name, /*is_old=*/false);
}

Symbol FindOldVersion(const link_map* last, std::string_view name) {
  return FindAfterOwn(last, name, /*is_old=*/true);
}

bool IsLibc(const link_map& module) {
  return NameHas(module, "libc.so.6") || NameHas(module, "libpthread.so.0") ||
         NameHas(module, "libdl.so.2") || NameHas(module, "libc-2.") || NameHas(module, "ld-linux");
}

bool LooksUpSymbols(const link_map& module) {
  const SymbolTable symbols(module);
  return symbols.Imports("dlsym") || symbols.Imports("dlvsym");
}

bool DefinesVersion(const link_map& module, std::string_view version) {
  return SymbolTable(module).DefinesVersion(version);
}

Symbol FindInLibc(std::string_view name) { return FindFrom(_r_debug.r_map, name, IsLibc); }

Symbol FindInModule(const link_map& module, std::string_view name) {
  return FindFrom(&module, name, [&module](const link_map& other) { return &other == &module; });
}

Symbol FindInVdso(std::string_view name) {
  return FindFrom(_r_debug.r_map, name,
                  [](const link_map& module) { return NameHas(module, "linux-vdso"); });
}

void WithdrawExports(std::string_view prefix) {
  const std::uintptr_t page_bytes = getauxval(AT_PAGESZ);
  std::uintptr_t writable_page = 0;
  // Code may share a page with the symbols, so the page stays executable throughout.
  const auto protect = [&](int write) {
    return Syscall(SYS_mprotect, writable_page, page_bytes, PROT_READ | PROT_EXEC | write) == 0;
  };
  SymbolTable(*OwnModule()).ForEachExport([&](Elf64_Sym& symbol, std::string_view name) {
    if (!name.starts_with(prefix)) return;
    const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(&symbol.st_value) & -page_bytes;
    if (page != writable_page) {
      if (writable_page != 0) protect(0);
      writable_page = page;
      if (!protect(PROT_WRITE)) writable_page = 0;
    }
    if (writable_page != 0) symbol.st_value = 0;  // The loader passes over a symbol with no value.
  });
  if (writable_page != 0) protect(0);
}

}  // namespace stallprof::sampler
