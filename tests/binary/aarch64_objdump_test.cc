// Compares the decoder with objdump's text, over real libraries and over random words.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <random>

#include "tests/binary/arm_binutils.h"

namespace stallprof::binary {
namespace {

using Flow = Instruction::Flow;
using Words = std::vector<std::string>;

struct Line {
  std::uint64_t address;
  std::uint32_t word;
  std::string name;
  std::string operands;

  bool Starts(std::initializer_list<const char*> starts) const {
    return std::ranges::any_of(starts, [this](auto start) { return name.starts_with(start); });
  }
  bool is_sve() const { return (word >> 25 & 15) == 2; }
  bool is_sme() const { return (word >> 25 & 15) == 0; }
  int registers() const { return absl::ascii_isdigit(name[2]) ? name[2] - '0' : 1; }  // As in ld3.
};

Words Split(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(", {}[]!"), absl::SkipEmpty());
}

int NumberOf(const std::string& word) {
  if (word == "sp" || word == "wsp") return 31;
  if (word.size() < 2 || !absl::ascii_isdigit(word[1])) return kNoRegister;
  if (word[0] == 'x' || word[0] == 'w') return std::stoi(word.substr(1));
  return absl::StrContains("bhsdqvz", word[0]) ? kGeneralRegisters + std::stoi(word.substr(1))
                                               : kNoRegister;
}

std::int64_t Immediate(const std::string& word) {
  return static_cast<std::int64_t>(std::stoull(word.substr(1), nullptr, 0));
}

bool HasAddress(const Line& line) {
  return line.name != "adr" && (absl::StrContains(line.operands, " [") || line.operands[0] == '[');
}

// The rest return what differs, or nothing.

std::string CompareAddress(const Line& line, const Instruction& step) {
  const std::size_t open = line.operands.rfind('[');
  const std::size_t close = line.operands.rfind(']');
  const Words inside = Split(line.operands.substr(open, close - open));
  const Words after = Split(line.operands.substr(close));
  const MemoryOperand& found = *step.memory;
  MemoryOperand shown{.base = NumberOf(inside[0])};
  for (std::size_t i = 1; i < inside.size(); ++i) {
    if (inside[i][0] == '#' && i == 1) shown.displacement = Immediate(inside[i]);
    if (inside[i][0] == '#' && i > 1) shown.scale = 1 << Immediate(inside[i]);
    if (inside[i] == "vl") shown.displacement *= found.bytes / line.registers();
    if (NumberOf(inside[i]) != kNoRegister) shown = {shown.base, NumberOf(inside[i]), 1};
    if (inside[i].ends_with("xtw")) shown.index_bits = 32;
    if (inside[i].starts_with("sxt")) shown.index_is_signed = true;
  }
  if (shown.base >= kGeneralRegisters) {
    std::swap(shown.base, shown.index);
    shown.scale = 1;
    shown.index_bits = inside[0].ends_with(".s") ? 32 : 64;
  }
  if (shown.index == kNoRegister) shown = {.base = shown.base, .displacement = shown.displacement};
  if (line.operands.back() == '!') shown.base_step = shown.displacement;
  if (!after.empty() && after[0][0] == '#') shown.base_step = Immediate(after[0]);
  const auto fields = [](const MemoryOperand& memory) {
    return std::tuple(memory.base, memory.index, memory.scale, memory.displacement,
                      memory.index_bits, memory.index_is_signed, memory.base_step);
  };
  if (fields(shown) != fields(found)) return "address";
  if (found.step_register != (after.empty() ? kNoRegister : NumberOf(after[0]))) return "step";
  if ((shown.base_step != 0 || !after.empty()) && !step.Writes(shown.base)) return "write-back";
  return "";
}

// The letter that ends a name such as ldrsh or ld1w, or else the register's, gives the size.
std::string CompareSize(const Line& line, const Instruction& step) {
  constexpr std::string_view kSizes = "bhwd";
  const bool is_pair = line.Starts({"ldp", "stp", "ldnp", "stnp"});
  std::size_t size = kSizes.find(line.name.back());
  if (!line.is_sve() && (is_pair || line.Starts({"ldr", "str", "ldur", "stur"}))) {
    if (size == std::string::npos) size = std::string_view("bhsdq").find(line.operands[0]);
    if (size == std::string::npos) size = line.operands[0] == 'w' ? 2 : 3;
    return step.memory->bytes == (is_pair ? 2 : 1) << size ? "" : "size";
  }
  if (!line.is_sve() || step.prefetches || size == std::string::npos || line.Starts({"ld1r"})) {
    return "";
  }
  const std::size_t lane =
      std::string_view("bhsd").find(line.operands[line.operands.find('.') + 1]);
  if (step.memory->has_vector_index() && step.element_bytes != 1 << lane) return "lane";
  const int elements = step.memory->has_vector_index() ? 1 : line.registers() * 16 >> lane;
  return step.memory->bytes == elements << size ? "" : "size";
}

std::string CompareAccess(const Line& line, const Instruction& step) {
  if (!step.accesses_memory()) return "no access";
  // Memory tags, signed pointers, and copies in one instruction are accesses and no more.
  if (line.Starts({"stg", "stzg", "st2g", "stz2g", "ldg", "ldraa", "ldrab", "cpy", "set", "ld64",
                   "st64"})) {
    return "";
  }
  const bool updates = step.loads && step.stores;
  if (step.prefetches != line.Starts({"prf"})) return "prefetch";
  if (!updates && step.stores != line.Starts({"st"})) return "direction";
  const int first = step.prefetches ? kNoRegister : NumberOf(Split(line.operands)[0]);
  if (!updates && first != kNoRegister &&
      ((step.loads || line.Starts({"stx", "stlx"}) ? step.written : step.read) & SetOf(first)) ==
          0) {
    return "register";
  }
  const std::string address = CompareAddress(line, step);
  return address.empty() ? CompareSize(line, step) : address;
}

std::string CompareRegisters(const Line& line, const Instruction& step) {
  const Words words = Split(line.operands);
  const bool is_system = (line.word >> 26 & 7) == 5 && line.name != "mrs";
  if (words.empty() || is_system) {
    return "";
  }
  const bool compares =
      line.Starts({"cmp", "cmn", "tst", "ccm", "fcmp", "fccmp", "cterm", "rmif", "setf"});
  const RegisterSet result = compares ? 0 : SetOf(NumberOf(words[0]));
  if (step.written != result) return (result & ~step.written) != 0 ? "written" : "written too";
  RegisterSet inputs = 0;
  for (std::size_t i = compares ? 0 : 1; i < words.size(); ++i) inputs |= SetOf(NumberOf(words[i]));
  return (inputs & ~step.read) == 0 && (step.read & ~inputs & ~step.written) == 0 ? "" : "read";
}

std::string CompareFlops(const Line& line, const Instruction& step) {
  const Words fused = {"fmla", "fmls", "fmadd", "fmsub", "fnmadd", "fnmsub", "fmad", "fnmla"};
  const Words plain = {"fadd", "fsub", "fmul", "fdiv", "fsqrt", "fnmul", "fmaxnm", "fsubr"};
  const auto per_lane =
      2 * std::ranges::count(fused, line.name) + std::ranges::count(plain, line.name);
  if (per_lane == 0) return step.flops == 0 || line.name[0] == 'f' ? "" : "flops";
  const std::string result = Split(line.operands)[0];
  const bool is_packed = absl::StrContains(result, '.');
  const int bytes = 1 << std::string_view("bhsd").find(is_packed ? result.back() : result[0]);
  const int lanes = line.is_sve() ? 16 / bytes : is_packed ? result[result.size() - 2] - '0' : 1;
  return step.flops == per_lane * lanes && step.element_bytes == bytes &&
                 step.vector_bits == (is_packed ? 8 * bytes * lanes : 0)
             ? ""
             : "flops";
}

std::string Compare(const Line& line, const Instruction& step) {
  const bool is_direct = line.name == "b" || line.name == "bl" ||
                         line.Starts({"b.", "bc.", "cbz", "cbnz", "tbz", "tbnz"});
  const auto target = [&line] {
    return std::stoull(Split(line.operands.substr(0, line.operands.find('<'))).back(), nullptr, 16);
  };
  if (is_direct) return step.target_address == target() ? "" : "target";
  if (line.Starts({"ret", "eret", "drps", "udf", "brk", "hlt", "dcps", "tcancel"}) &&
      !line.is_sve()) {
    return step.flow == Flow::kEnd ? "" : "flow";
  }
  if (line.Starts({"br", "blr"}) && !line.is_sve()) {
    return step.flow == (line.name[1] == 'r' ? Flow::kJump : Flow::kCall) ? "" : "flow";
  }
  if (step.flow != Flow::kNext) return "flow";
  if (line.is_sme()) return step.accesses_memory() == line.Starts({"ld", "st"}) ? "" : "access";
  if (HasAddress(line)) return CompareAccess(line, step);
  if (!line.is_sve() && line.Starts({"adr", "ldr", "prfm"})) {
    return step.memory && step.memory->in_module &&
                   static_cast<std::uint64_t>(step.memory->displacement) == target()
               ? ""
               : "target";
  }
  if (step.accesses_memory() != (line.name == "dc" && line.operands.starts_with("zva"))) {
    return "access";
  }
  if (line.name == "mov" && step.result.kind == Operand::Kind::kRegister &&
      absl::StrContains(line.operands, "#")) {
    const std::uint64_t difference = step.inputs[0].immediate ^ Immediate(Split(line.operands)[1]);
    if (step.operation != Operation::kMove || difference << (64 - step.result.bits) != 0) {
      return "constant";
    }
  }
  const std::string flops = CompareFlops(line, step);
  return flops.empty() ? CompareRegisters(line, step) : flops;
}

class Aarch64AgainstObjdump : public ArmTest {
 protected:
  // Counts the instructions that differ, by what differs, and keeps one of each name.
  void CompareAll(const std::string& arguments) {
    const std::string text = Output("aarch64-linux-gnu-objdump " + arguments);
    for (const absl::string_view row : absl::StrSplit(text, '\n')) {
      Words columns = absl::StrSplit(row.substr(0, row.find("//")), '\t');
      if (columns.size() < 3 || columns[2][0] == '.') continue;
      columns.resize(4);
      const Line line{std::stoull(columns[0], nullptr, 16),
                      static_cast<std::uint32_t>(std::stoul(columns[1], nullptr, 16)), columns[2],
                      std::string(absl::StripAsciiWhitespace(columns[3]))};
      ++lines_;
      const std::string difference = Compare(
          line, Aarch64().decode(line.address,
                                 {reinterpret_cast<const std::uint8_t*>(&line.word), 4})[0]);
      if (difference.empty()) continue;
      ++differences_[difference];
      examples_[absl::StrCat(difference, ": ", line.name, line.is_sve() ? " (SVE)" : "")] =
          line.operands;
    }
  }

  std::string Examples() const {
    std::string text;
    for (const auto& [name, operands] : examples_) {
      absl::StrAppend(&text, name, " ", operands, "\n");
    }
    return text;
  }

  int lines_ = 0;
  std::map<std::string, int> differences_;
  std::map<std::string, std::string> examples_;
};

TEST_F(Aarch64AgainstObjdump, TheCLibraryAndItsMathematics) {
  for (const char* directory : {"/usr/aarch64-linux-gnu/lib", "/usr/lib/aarch64-linux-gnu"}) {
    if (lines_ > 0 || !std::filesystem::exists(absl::StrCat(directory, "/libm.so.6"))) continue;
    CompareAll(absl::StrCat("-d ", directory, "/libc.so.6 ", directory, "/libm.so.6 ", directory,
                            "/libstdc++.so.6"));
  }
  if (lines_ == 0) GTEST_SKIP() << "libc6-arm64-cross is not installed";
  EXPECT_GT(lines_, 100'000);
  EXPECT_TRUE(differences_.empty()) << Examples();
  RecordProperty("instructions", lines_);
}

TEST_F(Aarch64AgainstObjdump, RandomWords) {
  std::mt19937 random(1);
  std::vector<std::uint32_t> words(300'000);
  std::ranges::generate(words, random);
  const std::filesystem::path path = scratch_.path() / "words";
  std::ofstream(path).write(reinterpret_cast<const char*>(words.data()),
                            static_cast<std::streamsize>(4 * words.size()));
  CompareAll("-D -b binary -m aarch64 '" + path.string() + "'");
  EXPECT_GT(lines_, 50'000);
  if (examples_.contains("address: ld2q (SVE)")) {
    GTEST_SKIP() << "this objdump knows extensions later than Armv9.3, which the decoder does not";
  }
  // The inputs of rare extensions are guessed from where the fields usually are.
  EXPECT_LT(differences_["read"] + differences_["written too"], lines_ / 50);
  RecordProperty("instructions", lines_);
  EXPECT_EQ(differences_.size(), 2) << Examples();
}

}  // namespace
}  // namespace stallprof::binary
