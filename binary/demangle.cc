#include "binary/demangle.h"

#include <absl/strings/ascii.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>

namespace stallprof::binary {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

// The length of an operator's name at `at`, in which brackets do not nest and spaces do not
// separate; otherwise 0.
std::size_t OperatorLength(std::string_view name, std::size_t at) {
  constexpr std::string_view kWord = "operator";
  if (!name.substr(at).starts_with(kWord) ||
      (at > 0 && name[at - 1] != ':' && name[at - 1] != ' ')) {
    return 0;
  }
  const std::string_view rest = name.substr(at + kWord.size());
  if (rest.starts_with("()") || rest.starts_with("[]")) return kWord.size() + 2;
  if (rest.starts_with(' ')) return kWord.size() + std::min(rest.find('('), rest.size());
  const std::size_t signs = std::min(rest.find_first_not_of("<>=!+-*/%&|^~,"), rest.size());
  return signs == 0 ? 0 : kWord.size() + signs + (rest.substr(signs).starts_with(" <") ? 1 : 0);
}

// Calls `visit` with the position of each character outside all brackets, or of an opening one.
template <typename Visit>
void ForEachOutermost(std::string_view name, Visit visit) {
  int depth = 0;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (const std::size_t length = OperatorLength(name, at)) {
      at += length - 1;
      continue;
    }
    if (depth == 0) visit(at);
    if (std::string_view("<({[").find(name[at]) != kNone) ++depth;
    const bool is_arrow = name[at] == '>' && at > 0 && name[at - 1] == '-';
    if (std::string_view(">)}]").find(name[at]) != kNone && depth > 0 && !is_arrow) --depth;
  }
}

std::string WithoutSignature(std::string name) {
  std::size_t parameters = kNone;
  ForEachOutermost(name, [&](std::size_t at) {
    if (name[at] == '(') parameters = at;
    if (name[at] == ':') parameters = kNone;  // They were of an enclosing function.
  });
  if (parameters == kNone) return name;
  name.resize(parameters);
  // Only a template's name begins with its return type.
  std::size_t start = 0;
  if (name.ends_with('>')) {
    ForEachOutermost(name, [&](std::size_t at) {
      if (name[at] == ' ' && !std::string_view(name).substr(at).starts_with(" const::")) {
        start = at + 1;
      }
    });
  }
  return name.substr(start);
}

std::optional<std::string> DemangleCxx(const std::string& symbol) {
  constexpr std::size_t kLongestSymbol = 8192;
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestSymbol) return std::nullopt;
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  if (full == nullptr) return std::nullopt;
  std::string name = full.get();
  for (std::size_t tag = 0; (tag = name.find("[abi:", tag)) != kNone;) {
    name.erase(tag, name.find(']', tag) - tag + 1);
  }
  return WithoutSignature(name);
}

// Flang: _QM<module>, then F<host>, P<procedure> or E<variable>, with names in lower case.
std::string DemangleFlang(std::string_view symbol) {
  std::string name;
  for (const char letter : symbol.substr(2)) {
    if (!absl::ascii_isupper(letter)) {
      name += letter;
    } else if (!name.empty() && !name.ends_with("::")) {
      name += "::";
    }
  }
  return name;
}

std::string DemangleFortran(std::string_view symbol, bool is_fortran) {
  const auto joined = [&symbol](std::size_t at, std::size_t length) {
    return std::string(symbol.substr(0, at)) + "::" + std::string(symbol.substr(at + length));
  };
  if (symbol.starts_with("__") && symbol.find("_MOD_") != kNone) {  // gfortran
    symbol.remove_prefix(2);
    return joined(symbol.find("_MOD_"), 5);
  }
  if (symbol.starts_with("_QM") || symbol.starts_with("_QF") || symbol.starts_with("_QP")) {
    return DemangleFlang(symbol);
  }
  if (!is_fortran) return std::string(symbol);
  if (symbol == "MAIN__") return "MAIN";
  if (symbol.ends_with('_') && !symbol.starts_with('_')) symbol.remove_suffix(1);
  const std::size_t intel = symbol.find("_mp_");
  return intel == kNone ? std::string(symbol) : joined(intel, 4);
}

}  // namespace

std::string_view WithoutCloneSuffix(std::string_view symbol) {
  constexpr std::string_view kOpenMp = "._omp_fn.";
  const std::size_t body = symbol.find(kOpenMp);
  return symbol.substr(0, symbol.find('.', body == kNone ? 1 : body + kOpenMp.size()));
}

std::string Demangle(std::string_view symbol, bool is_fortran) {
  if (symbol.starts_with('.')) return std::string(symbol);  // Clang's .omp_outlined. and the like.
  symbol = WithoutCloneSuffix(symbol);
  const std::string_view stem = symbol.substr(0, symbol.find('.'));
  const std::optional<std::string> cxx = DemangleCxx(std::string(stem));
  return (cxx ? *cxx : DemangleFortran(stem, is_fortran)) + std::string(symbol.substr(stem.size()));
}

std::string_view UnqualifiedName(std::string_view name) {
  std::size_t start = 0;
  std::size_t end = name.size();
  ForEachOutermost(name, [&](std::size_t at) {
    if (name[at] == ':') {
      start = at + 1;
      end = name.size();
    } else if (name[at] == '<' && at > start) {
      end = std::min(end, at);
    }
  });
  return name.substr(start, end - start);
}

}  // namespace stallprof::binary
