// The machine code is the GNU assembler's, for the text beside it.
#include "binary/code/address_recovery.h"

#include <gmock/gmock.h>

#include <map>

#include "binary/x86_64/decoder.h"

namespace stallprof::binary {
namespace {

using testing::_;
using testing::FieldsAre;
using Code = std::vector<std::string>;
using Kind = RecoveredAccess::Kind;

enum Register { kAx, kCx, kDx, kBx, kSp, kBp, kSi, kDi };
constexpr std::uint64_t kStart = 0x1000;
constexpr std::uint64_t kBias = 0x550000;
constexpr std::uint64_t kZeroFlag = 0x40;

// For a sample that lands on instruction number `landing`.
RecoveredAccess Recover(const Code& code, std::size_t landing,
                        const std::map<Register, std::uint64_t>& registers, std::uint64_t flags = 0,
                        Landing where = Landing::kAfter) {
  std::vector<std::uint8_t> bytes;
  for (const std::string& text : code) {
    for (std::size_t at = 0; at < text.size(); at += 2) {
      bytes.push_back(static_cast<std::uint8_t>(std::stoi(text.substr(at, 2), nullptr, 16)));
    }
  }
  MachineState state{{}, flags, kBias};
  for (const auto& [number, value] : registers) state.registers.at(number) = value;
  const FunctionCode function(x86_64::kArchitecture, kStart, bytes);
  return RecoverAccess(function, function[landing].address, state, where);
}

auto Is(Kind kind, std::uint64_t address) { return FieldsAre(kind, address, _, _, _); }

TEST(AddressRecovery, ChargesTheInstructionBeforeTheSample) {
  const Code code = {
      "488b4cc710",  // mov rcx, [rdi+rax*8+16]
      "48030e",      // add rcx, [rsi]
      "c3",          // ret
  };
  EXPECT_THAT(Recover(code, 1, {{kDi, 0x9000}, {kAx, 2}, {kSi, 0x5000}}), Is(Kind::kExact, 0x9020));
}

TEST(AddressRecovery, FollowsWhereTheCpuLands) {
  const Code code = {
      "488b07",    // mov rax, [rdi]
      "4883c718",  // add rdi, 24
      "48ffc7",    // inc rdi
      "c3",        // ret
  };
  EXPECT_THAT(Recover(code, 0, {{kDi, 0x9000}}, 0, Landing::kOn), Is(Kind::kExact, 0x9000));
  EXPECT_THAT(Recover(code, 3, {{kDi, 0x9019}}, 0, Landing::kLate), Is(Kind::kExact, 0x9000));
  EXPECT_EQ(Recover(code, 3, {{kDi, 0x9019}}).kind, Kind::kNotMemory);
}

TEST(AddressRecovery, ArithmeticAndDividesAreNotMemory) {
  const Code code = {
      "488d4708",  // lea rax, [rdi+8]
      "f20f5e07",  // divsd xmm0, [rdi]
      "0f1f00",    // nop dword ptr [rax]
      "ff17",      // call [rdi]
      "c3",        // ret
  };
  for (std::size_t landing = 0; landing < code.size(); ++landing) {
    EXPECT_EQ(Recover(code, landing, {}).kind, Kind::kNotMemory) << landing;
  }
}

TEST(AddressRecovery, GlobalsGetTheLoadBias) {
  const Code code = {
      "8b0500200000",  // mov eax, [rip+0x2000]
      "c3",            // ret
  };
  EXPECT_THAT(Recover(code, 1, {}), Is(Kind::kExact, kBias + kStart + 6 + 0x2000));
}

TEST(AddressRecovery, ReplaysAnOverwrittenAddress) {
  const Code code = {
      "4863c1",    // movsxd rax, ecx
      "48c1e004",  // shl rax, 4
      "4801f8",    // add rax, rdi
      "488b4008",  // mov rax, [rax+8]
      "c3",        // ret
  };
  EXPECT_THAT(Recover(code, 4, {{kCx, 0xffffffff}, {kDi, 0x9000}}), Is(Kind::kExact, 0x8ff8));
}

TEST(AddressRecovery, ReplaysAcrossTheOnlyJumpThatLeadsThere) {
  Code code = {
      "89c2",      // mov edx, eax
      "c1ea0a",    // shr edx, 10
      "f6c101",    // test cl, 1
      "7505",      // jnz 1f
      "488d5708",  // lea rdx, [rdi+8]
      "c3",        // ret
      "4801f2",    // 1: add rdx, rsi
      "8b12",      // mov edx, [rdx]
      "c3",        // ret
  };
  EXPECT_THAT(Recover(code, 8, {{kAx, 0x1400}, {kSi, 0x9000}}), Is(Kind::kExact, 0x9005));
  code.emplace_back();
  for (const char* other_way : {"ebf8", "ffe0"}) {  // jmp 1b; jmp rax
    code.back() = other_way;
    EXPECT_EQ(Recover(code, 8, {{kAx, 0x1400}, {kSi, 0x9000}}).kind, Kind::kLost) << other_way;
  }
}

TEST(AddressRecovery, LostIndexLeavesTheBasePlusOneElement) {
  const Code code = {
      "8b06",      // mov eax, [rsi]
      "488b04c7",  // mov rax, [rdi+rax*8]
      "c3",        // ret
  };
  EXPECT_THAT(Recover(code, 2, {{kDi, 0x9000}}), Is(Kind::kNearby, 0x9008));
}

TEST(AddressRecovery, PointerChaseUsesTheLoadedPointer) {
  const Code code = {
      "488b00",  // 1: mov rax, [rax]
      "48ffc9",  // dec rcx
      "75f8",    // jnz 1b
      "c3",      // ret
  };
  EXPECT_THAT(Recover(code, 1, {{kAx, 0x7700}}), Is(Kind::kNearby, 0x7700));
}

TEST(AddressRecovery, LoadedPointerThatNeverReturnsAsBaseIsLost) {
  const Code code = {
      "488b04ce",  // 1: mov rax, [rsi+rcx*8]
      "488b00",    // mov rax, [rax]
      "48ffc9",    // dec rcx
      "75f4",      // jnz 1b
      "c3",        // ret
  };
  EXPECT_EQ(Recover(code, 2, {{kAx, 0x7700}}).kind, Kind::kLost);
}

TEST(AddressRecovery, FlagsChooseAmongPredecessors) {
  const Code code = {
      "483b17",  // cmp rdx, [rdi]
      "7403",    // jz 1f
      "488b0e",  // mov rcx, [rsi]
      "c3",      // 1: ret
  };
  EXPECT_THAT(Recover(code, 3, {{kDi, 0x9000}, {kSi, 0x5000}}), Is(Kind::kExact, 0x5000));
  EXPECT_EQ(Recover(code, 3, {{kDi, 0x9000}, {kSi, 0x5000}}, kZeroFlag).kind, Kind::kAmbiguous);
  EXPECT_THAT(Recover(code, 2, {{kDi, 0x9000}}), Is(Kind::kExact, 0x9000));
}

TEST(AddressRecovery, StringCopyOffersBothEnds) {
  const Code code = {
      "f3a4",  // rep movsb
      "c3",    // ret
  };
  EXPECT_THAT(Recover(code, 0, {{kSi, 0x5000}, {kDi, 0x9000}}),
              FieldsAre(Kind::kEither, 0x5000, 0x9000, _, _));
  EXPECT_THAT(Recover(code, 1, {{kSi, 0x5000}, {kDi, 0x9000}}), Is(Kind::kEither, 0x4fff));
}

TEST(AddressRecovery, StringScanAndCompareHaveTheirPointers) {
  const Code code = {
      "f2ae",  // repne scasb
      "f3a6",  // repe cmpsb
  };
  EXPECT_THAT(Recover(code, 0, {{kSi, 0x5000}, {kDi, 0x9000}}), Is(Kind::kExact, 0x9000));
  EXPECT_THAT(Recover(code, 1, {{kSi, 0x5000}, {kDi, 0x9000}}),
              FieldsAre(Kind::kEither, 0x5000, 0x9000, _, _));
}

TEST(AddressRecovery, TellsStoresFromLoads) {
  const Code code = {
      "8b1486",      // 1: mov edx, [rsi+rax*4]
      "488b5cd500",  // mov rbx, [rbp+rdx*8]
      "48891f",      // mov [rdi], rbx
      "4883ef18",    // sub rdi, 24
      "48ffc0",      // inc rax
      "75ec",        // jnz 1b
      "c3",          // ret
  };
  EXPECT_FALSE(Recover(code, 1, {}).stores);
  EXPECT_TRUE(Recover(code, 3, {}).stores);
}

}  // namespace
}  // namespace stallprof::binary
