// What each instruction means is taken from the Arm Architecture Reference Manual.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "tests/binary/arm_binutils.h"

namespace stallprof::binary {
namespace {

using Flow = Instruction::Flow;
using Kind = Operand::Kind;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string Name(int number) {
  return number < kGeneralRegisters ? absl::StrCat("x", number)
                                    : absl::StrCat("v", number - kGeneralRegisters);
}

// As in x2:s32<<3, for the low 32 bits with their sign, shifted left by 3.
std::string Text(const Operand& operand) {
  if (operand.kind == Kind::kImmediate) return absl::StrCat(operand.immediate);
  if (operand.kind == Kind::kOther) return "?";
  std::string text = operand.kind == Kind::kMemory ? "m" : Name(operand.number);
  if (operand.bits != 64) absl::StrAppend(&text, operand.is_signed ? ":s" : ":", operand.bits);
  return operand.shift == 0 ? text : absl::StrCat(text, "<<", operand.shift);
}

std::string Meaning(const Instruction& step) {
  constexpr std::array kNames = {"other", "nothing", "move", "address", "add",
                                 "sub",   "mul",     "madd", "and",     "or",
                                 "xor",   "shl",     "shr",  "sar",     "select"};
  std::string text = step.result.kind == Kind::kNone ? "" : Text(step.result) + " = ";
  text += kNames.at(static_cast<std::size_t>(step.operation));
  for (const Operand& input : step.inputs) {
    if (input.kind != Kind::kNone && step.operation != Operation::kOther) text += " " + Text(input);
  }
  return absl::StrCat(text, step.paired == kNoRegister ? "" : " and " + Name(step.paired),
                      step.sets_flags ? " flags" : "", step.is_slow ? " slow" : "",
                      step.is_scalable ? " scalable" : "");
}

std::string Access(const Instruction& step) {
  if (!step.memory) return "none";
  const MemoryOperand& memory = *step.memory;
  std::vector<std::string> parts;
  if (memory.in_module) parts.emplace_back("module");
  if (memory.is_thread_local) parts.emplace_back("thread");
  if (memory.base != kNoRegister) parts.push_back(Name(memory.base));
  if (memory.index != kNoRegister) {
    const Operand index{Kind::kRegister, memory.index, memory.index_bits, memory.index_is_signed};
    parts.push_back(absl::StrCat(Text(index), "*", memory.scale));
  }
  if (memory.displacement != 0) parts.push_back(absl::StrCat(memory.displacement));
  return absl::StrCat(step.prefetches ? "prefetch "
                      : step.loads    ? "load "
                                      : "",
                      step.stores ? "store " : "", memory.bytes, " [", absl::StrJoin(parts, "+"),
                      "]", memory.base_step == 0 ? "" : absl::StrCat(" step ", memory.base_step));
}

std::string Registers(const Instruction& step) {
  std::string text;
  for (const auto& [set, mark] : {std::pair(step.written, "+"), std::pair(step.read, "-")}) {
    for (int number = 0; number < kAllRegisters; ++number) {
      if ((set & SetOf(number)) != 0) text += mark + Name(number);
    }
  }
  return text;
}

std::string Work(const Instruction& step) {
  return absl::StrCat(step.flops, " of ", step.element_bytes, " in ", step.vector_bits,
                      step.is_slow ? " slow" : "", step.is_scalable ? " scalable" : "");
}

class Aarch64Decoder : public ArmTest {
 protected:
  void Check(std::string (*describe)(const Instruction&), const Cases& cases) {
    std::string text;
    for (const auto& entry : cases) text += entry.first + "\n";
    const FunctionCode code = Assemble(text);
    ASSERT_EQ(code.size(), cases.size());
    for (std::size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(describe(code[i]), cases[i].second) << cases[i].first;
    }
  }
};

TEST_F(Aarch64Decoder, Addresses) {
  Check(Access, {{"ldr x0, .+64", "load 8 [module+4160]"},
                 {"adrp x0, .+0x5000", "0 [module+24576]"},
                 {"adr x0, .-8", "0 [module+4096]"},
                 {"ldr w0, [x1, #12]", "load 4 [x1+12]"},
                 {"ldrsh x0, [x1], #-2", "load 2 [x1] step -2"},
                 {"str q0, [sp, #-32]!", "store 16 [x31+-32] step -32"},
                 {"ldr d0, [x1, w2, sxtw #3]", "load 8 [x1+x2:s32*8]"},
                 {"strb w0, [x1, w2, uxtw]", "store 1 [x1+x2:32*1]"},
                 {"ldp q0, q1, [x2], #32", "load 32 [x2] step 32"},
                 {"ldpsw x0, x1, [x2, #-8]", "load 8 [x2+-8]"},
                 {"ldaxr w0, [x1]", "load 4 [x1]"},
                 {"stlxp w3, x0, x1, [x2]", "store 16 [x2]"},
                 {"ldapr x0, [x1]", "load 8 [x1]"},
                 {"ldaddal w0, w1, [x2]", "load store 4 [x2]"},
                 {"casp x0, x1, x2, x3, [x4]", "load store 16 [x4]"},
                 {"ld3 {v0.4s-v2.4s}, [x1], #48", "load 48 [x1] step 48"},
                 {"st2 {v0.d, v1.d}[1], [x1]", "store 16 [x1]"},
                 {"ld1r {v0.4s}, [x1]", "load 4 [x1]"},
                 {"prfm pldl1keep, [x1, #256]", "prefetch 8 [x1+256]"},
                 {"dc zva, x3", "store 64 [x3]"},
                 {"cpyfm [x0]!, [x1]!, x2!", "load store 0 [x0]"},
                 {"ld1d z0.d, p0/z, [x1, x2, lsl #3]", "load 16 [x1+x2*8]"},
                 {"ld1sw z0.d, p0/z, [x1, #-2, mul vl]", "load 8 [x1+-16]"},
                 {"st2w {z0.s, z1.s}, p0, [x1, #2, mul vl]", "store 32 [x1+32]"},
                 {"ld1rd z0.d, p0/z, [x1, #16]", "load 8 [x1+16]"},
                 {"ld1d z0.d, p0/z, [x1, z2.d, lsl #3]", "load 8 [x1+v2*8]"},
                 {"st1w z0.s, p0, [x1, z2.s, sxtw #2]", "store 4 [x1+v2:s32*4]"},
                 {"ld1d z0.d, p0/z, [z1.d, #24]", "load 8 [v1*1+24]"},
                 {"prfd pldl1keep, p0, [x1, x2, lsl #3]", "prefetch 16 [x1+x2*8]"},
                 {"add x0, x1, x2", "none"}});
}

TEST_F(Aarch64Decoder, Operations) {
  Check(Meaning, {{"mov x0, sp", "x0 = move x31"},
                  {"mov w0, w1", "x0:32 = move x1:32"},
                  {"mov x0, #0x30000", "x0 = move 196608"},
                  {"mov w0, #-5", "x0:32 = move -5"},
                  {"mov x0, #-65537", "x0 = move -65537"},
                  {"mov x0, #0x5555555555555555", "x0 = move 6148914691236517205"},
                  {"mov x0, xzr", "x0 = move 0"},
                  {"add x0, x1, #2, lsl #12", "x0 = add x1 8192"},
                  {"add x0, x1, w2, sxtw #3", "x0 = add x1 x2:s32<<3"},
                  {"add x0, sp, x2, lsl #2", "x0 = add x31 x2<<2"},
                  {"add x0, x1, x2, lsr #3", "x0 = other"},
                  {"subs w0, w1, #1", "x0:32 = sub x1:32 1 flags"},
                  {"neg x0, x1, lsl #4", "x0 = sub 0 x1<<4"},
                  {"cmp x0, x1", "other flags"},
                  {"and x0, x1, #-16", "x0 = and x1 -16"},
                  {"bic x0, x1, x2", "x0 = other"},
                  {"mvn x0, x1", "x0 = xor x1 -1"},
                  {"madd x0, x1, x2, x3", "x0 = madd x1 x2 x3"},
                  {"smaddl x0, w1, w2, x3", "x0 = madd x1:s32 x2:s32 x3"},
                  {"umull x0, w1, w2", "x0 = mul x1:32 x2:32"},
                  {"udiv x0, x1, x2", "x0 = other slow"},
                  {"lsl x0, x1, #5", "x0 = shl x1 5"},
                  {"asr w0, w1, w2", "x0:32 = sar x1:32 x2:32"},
                  {"ubfx x0, x1, #4, #12", "x0 = shr x1:16 4"},
                  {"sbfx x0, x1, #4, #12", "x0 = sar x1:s16 4"},
                  {"sbfiz x0, x1, #3, #32", "x0 = move x1:s32<<3"},
                  {"sxtw x0, w1", "x0 = move x1:s32"},
                  {"uxth w0, w1", "x0:32 = move x1:16"},
                  {"csel x0, x1, xzr, lt", "x0 = select x1 0"},
                  {"cinc x0, x1, eq", "x0 = other"},
                  {"ldrsb x0, [x1]", "x0 = move m:s8"},
                  {"ldp x0, x1, [x2]", "x0 = move m and x1"},
                  {"stp xzr, x1, [x2]", "m = move 0 and x1"},
                  {"fmov x0, d1", "x0 = move v1"},
                  {"mov v0.16b, v1.16b", "v0:128 = move v1:128"},
                  {"movi v0.2d, #0", "v0:128 = move 0"},
                  {"mov v0.d[1], x1", "? = other"},
                  {"incd x0", "x0 = add x0 2 scalable"},
                  {"decw x0, all, mul #3", "x0 = sub x0 12 scalable"},
                  {"cnth x0", "x0 = move 8 scalable"},
                  {"addvl sp, sp, #-2", "x31 = add x31 -32 scalable"},
                  {"nop", "nothing"},
                  {"bti c", "nothing"}});
}

TEST_F(Aarch64Decoder, RegistersWrittenAndRead) {
  Check(Registers, {{"cmp x0, x1", "-x0-x1"},
                    {"bfi x0, x1, #8, #8", "+x0-x0-x1"},
                    {"ldp x0, x1, [x2], #16", "+x0+x1+x2"},
                    {"str x0, [x1, x2]", "-x0"},
                    {"stxr w3, x0, [x1]", "+x3-x0"},
                    {"cas x0, x1, [x2]", "+x0-x0-x1"},
                    {"stadd x0, [x1]", "-x0"},
                    {"ld2 {v31.2d, v0.2d}, [x1], x2", "+x1+v0+v31"},
                    {"fmla v0.2d, v1.2d, v2.d[1]", "+v0-v0-v1-v2"},
                    {"fcvtzs w0, h1", "+x0-v1"},
                    {"tbz x3, #40, .", "-x3"},
                    {"paciasp", "+x30-x30"},
                    {"whilelo p0.d, x1, x2", "-x1-x2"},
                    {"index z0.d, x1, #1", "+v0-x1"},
                    {"fmul z0.d, z1.d, z2.d", "+v0-v1-v2"},
                    {"lastb x0, p0, z1.d", "+x0-x0-v1"}});
}

TEST_F(Aarch64Decoder, FloatingPointOperationsAndWidths) {
  Check(Work, {{"fadd d0, d1, d2", "1 of 8 in 0"},
               {"fnmsub s0, s1, s2, s3", "2 of 4 in 0"},
               {"fmul h0, h1, h2", "1 of 2 in 0"},
               {"fsqrt d0, d1", "1 of 8 in 0 slow"},
               {"faddp d0, v1.2d", "1 of 8 in 0"},
               {"fmla v0.4s, v1.4s, v2.s[1]", "8 of 4 in 128"},
               {"fsub v0.2s, v1.2s, v2.2s", "2 of 4 in 64"},
               {"fdiv v0.2d, v1.2d, v2.2d", "2 of 8 in 128 slow"},
               {"fmla v0.8h, v1.8h, v2.8h", "16 of 2 in 128"},
               {"fcmla v0.2d, v1.2d, v2.2d, #90", "4 of 8 in 128"},
               {"fneg v0.2d, v1.2d", "0 of 0 in 0"},
               {"sub v0.4s, v1.4s, v2.4s", "0 of 0 in 128"},
               {"umlal v0.2d, v1.2s, v2.2s", "0 of 0 in 64"},
               {"eor v0.16b, v1.16b, v2.16b", "0 of 0 in 0"},
               {"ldr q0, [x0]", "0 of 0 in 128"},
               {"ldp d0, d1, [x0]", "0 of 0 in 0"},
               {"fmad z0.d, p0/m, z1.d, z2.d", "4 of 8 in 128 scalable"},
               {"fmla z0.s, z1.s, z2.s[1]", "8 of 4 in 128 scalable"},
               {"fadd z0.s, p0/m, z0.s, #1.0", "4 of 4 in 128 scalable"},
               {"fdivr z0.d, p0/m, z0.d, z1.d", "2 of 8 in 128 slow scalable"},
               {"fadda d0, p0, d0, z1.d", "2 of 8 in 128 scalable"},
               {"add z0.s, z1.s, z2.s", "0 of 0 in 128 scalable"},
               {"movprfx z0, z1", "0 of 0 in 0 scalable"}});
}

TEST_F(Aarch64Decoder, AConstantInPiecesIsOneMove) {
  const FunctionCode code =
      Assemble("mov x0, #0x3880; movk x0, #1, lsl #16; ldr x1, [x2]; movk x1, #1, lsl #16");
  EXPECT_EQ(Meaning(code[1]), "x0 = move 80000");
  EXPECT_EQ(Meaning(code[3]), "x1 = other");
}

TEST_F(Aarch64Decoder, ACountOfElementsInARegisterIsAScalableConstant) {
  const FunctionCode code = Assemble(
      "cntb x4, all, mul #12; lsl x4, x4, #3; incb x4, all, mul #4; cntd x5; add x6, x5, #1;"
      "1: add x1, x4, x1; sub x2, x2, x5, lsl #3; add x3, x3, x6; b 1b");
  EXPECT_EQ(Meaning(code[5]), "x1 = add x1 1600 scalable");
  EXPECT_EQ(Meaning(code[6]), "x2 = sub x2 16 scalable");
  EXPECT_EQ(Meaning(code[7]), "x3 = add x3 x6");
}

TEST_F(Aarch64Decoder, FollowsTheThreadPointerIntoALoopButNotPastAJoin) {
  const FunctionCode code = Assemble(
      "mrs x1, tpidr_el0; add x2, x1, #1, lsl #12; add x2, x2, #16; mov x5, x1;"
      "1: ldr x0, [x2, x3, lsl #3]; str w0, [x4, x1]; ldr x0, [x5, #8]; mov x5, x0; cbnz x0, 1b;"
      "bl .+0x1000; ldr x0, [x2]");
  EXPECT_EQ(Access(code[4]), "load 8 [thread+x3*8+4112]");
  EXPECT_EQ(Access(code[5]), "store 4 [thread+x4]");
  EXPECT_EQ(Access(code[6]), "load 8 [x5+8]");
  EXPECT_EQ(Access(code[10]), "load 8 [x2]");
}

TEST_F(Aarch64Decoder, BranchesFollowTheFlagsOrTheirRegister) {
  const FunctionCode code = Assemble(
      "1: b.eq 1b; b.ne 1b; b.hs 1b; b.mi 1b; b.vc 1b; b.hi 1b; b.ls 1b; b.ge 1b; b.gt 1b; b.le 1b;"
      "cbz w1, 1b; cbz x1, 1b; cbnz x1, 1b; tbz x1, #40, 1b; tbnz x1, #40, 1b; tbnz w1, #8, 1b");
  const auto taken = [&code](std::uint64_t nzcv) {
    const MachineState state{{0, std::uint64_t{1} << 40}, nzcv << 28};
    std::string text;
    for (std::size_t i = 0; i < code.size(); ++i) {
      text += code.architecture().is_taken(code[i], state).value() ? 'y' : '-';
    }
    return text;
  };
  EXPECT_EQ(taken(0b0110), "y-y-y-yy-yy-y-y-");  // Equal.
  EXPECT_EQ(taken(0b1000), "-y-yy-y--yy-y-y-");  // Less.
  EXPECT_EQ(taken(0b0011), "-yy--y---yy-y-y-");  // Less by overflow, and higher.
  EXPECT_EQ(code.JumpsTo(0).size(), code.size());
}

TEST_F(Aarch64Decoder, GoesOnAfterWordsThatAreNoInstruction) {
  const FunctionCode code = Assemble(".word 0xffffffff; .word 0; blraaz x1; retaa; br x1");
  ASSERT_EQ(code.size(), 5);
  EXPECT_THAT((std::array{code[1].flow, code[2].flow, code[3].flow, code[4].flow}),
              testing::ElementsAre(Flow::kEnd, Flow::kCall, Flow::kEnd, Flow::kJump));
}

}  // namespace
}  // namespace stallprof::binary
