/* Cuts each superblock into segments, describes them once, and makes them write their addresses.
 * SPDX-License-Identifier: GPL-2.0-or-later */
#include <libvex_guest_amd64.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_guest.h>
#include <pub_tool_mallocfree.h>

#include "simulate/valgrind/tool.h"

enum { kMostInstructions = 256, kMostAccesses = 2048, kLargeFrameBytes = 16384 };

/* An address as a temporary plus a constant. */
typedef struct {
  IRTemp base;
  Long offset;
} Sum;

typedef struct {
  IRSB* out;
  Sum* sums;     /* By temporary of the input. */
  IRExpr* start; /* The cursor as the superblock began. */
  UInt words;    /* Written since then. */

  UInt segment_word;
  UInt flags;
  UInt instruction_count;
  UInt access_count;
  ULong instructions[kMostInstructions][kInstructionWords];
  ULong accesses[kMostAccesses];

  Addr instruction;
  Bool has_loaded; /* In this instruction. */
  Bool can_extend; /* The last access is of this instruction, and no mask governs it. */
  Sum access_end;
} Cutter;

StoringCall storing_call;
static ULong next_segment = kFirstSegment;

static IRExpr* constant(ULong value) { return IRExpr_Const(IRConst_U64(value)); }

static IRExpr* assign(Cutter* cutter, IRType type, IRExpr* value) {
  const IRTemp temporary = newIRTemp(cutter->out->tyenv, type);
  addStmtToIRSB(cutter->out, IRStmt_WrTmp(temporary, value));
  return IRExpr_RdTmp(temporary);
}

static IRExpr* plus(Cutter* cutter, IRExpr* word, Long offset) {
  return assign(cutter, Ity_I64, IRExpr_Binop(Iop_Add64, word, constant(offset)));
}

static void store(Cutter* cutter, const void* variable, IRExpr* value) {
  addStmtToIRSB(cutter->out, IRStmt_Store(Iend_LE, constant((Addr)variable), value));
}

static IRExpr* load(Cutter* cutter, const void* variable) {
  return assign(cutter, Ity_I64, IRExpr_Load(Iend_LE, Ity_I64, constant((Addr)variable)));
}

#define REGISTER(cutter, name) \
  assign(cutter, Ity_I64, IRExpr_Get(offsetof(VexGuestAMD64State, guest_##name), Ity_I64))

static void store_word(Cutter* cutter, UInt index, IRExpr* value) {
  tl_assert(index < kRoomWords);
  addStmtToIRSB(cutter->out, IRStmt_Store(Iend_LE, plus(cutter, cutter->start, 8 * index), value));
}

static void put_word(Cutter* cutter, IRExpr* value) { store_word(cutter, cutter->words++, value); }

static void make_room(Cutter* cutter) {
  IRDirty* call = unsafeIRDirty_0_N(0, "send_chunk", send_chunk, mkIRExprVec_0());
  IRExpr* last = load(cutter, &limit);
  call->guard = assign(cutter, Ity_I1, IRExpr_Binop(Iop_CmpLT64U, last, load(cutter, &cursor)));
  addStmtToIRSB(cutter->out, IRStmt_Dirty(call));
  cutter->start = load(cutter, &cursor);
}

static void begin_segment(Cutter* cutter) {
  cutter->segment_word = cutter->words++;
  cutter->flags = cutter->instruction_count = cutter->access_count = 0;
  cutter->can_extend = False;
}

static void list_instruction(Cutter* cutter, UInt length) {
  tl_assert(cutter->instruction_count < kMostInstructions);
  ULong* words = cutter->instructions[cutter->instruction_count++];
  words[0] = cutter->instruction;
  words[1] = length;
  words[2] = 0;
  VG_(memcpy)((UChar*)&words[1] + 1, (const void*)cutter->instruction, length < 16 ? length : 15);
}

static void add_instruction(Cutter* cutter, Addr address, UInt length) {
  cutter->instruction = address;
  cutter->has_loaded = cutter->can_extend = False;
  list_instruction(cutter, length);
  Int bytes; /* Of `sub $bytes, %rsp`. */
  if (length == 7 && VG_(memcmp)((const void*)address, "\x48\x81\xec", 3) == 0) {
    VG_(memcpy)(&bytes, (const void*)(address + 3), sizeof bytes);
    if (bytes >= kLargeFrameBytes) cutter->flags |= kOpensFrame;
  }
}

static Sum sum_of(const Cutter* cutter, const IRExpr* atom) {
  if (atom->tag == Iex_RdTmp) return cutter->sums[atom->Iex.RdTmp.tmp];
  return (Sum){IRTemp_INVALID, (Long)atom->Iex.Const.con->Ico.U64};
}

static void follow_sum(Cutter* cutter, IRTemp temporary, const IRExpr* value) {
  if (value->tag != Iex_Binop || value->Iex.Binop.op != Iop_Add64 ||
      value->Iex.Binop.arg2->tag != Iex_Const) {
    return;
  }
  cutter->sums[temporary] = sum_of(cutter, value->Iex.Binop.arg1);
  cutter->sums[temporary].offset += sum_of(cutter, value->Iex.Binop.arg2).offset;
}

/* Valgrind takes some vector operands apart, a multiply-add's for one. They are joined again. */
static void add_access(Cutter* cutter, IRExpr* address, ULong bytes, Bool is_store, IRExpr* guard) {
  const Sum sum = sum_of(cutter, address);
  const Bool is_masked = guard != NULL && guard->tag != Iex_Const;
  ULong* end = cutter->accesses + cutter->access_count;
  if (cutter->can_extend && !is_masked && (end[-1] & kIsStore) == is_store &&
      sum.base == cutter->access_end.base && sum.offset == cutter->access_end.offset) {
    end[-1] += bytes << kAccessBytesShift;
  } else {
    if (cutter->instruction_count == 0) list_instruction(cutter, 0);
    tl_assert(cutter->access_count < kMostAccesses);
    ++cutter->access_count;
    *end = (is_store ? kIsStore : 0) | bytes << kAccessBytesShift |
           (ULong)(cutter->instruction_count - 1) << kAccessInstructionShift;
    put_word(cutter, is_masked ? assign(cutter, Ity_I64, IRExpr_ITE(guard, address, constant(0)))
                               : address);
  }
  cutter->has_loaded |= !is_store;
  cutter->can_extend = !is_masked;
  cutter->access_end = (Sum){sum.base, sum.offset + bytes};
}

static void describe_segment(const Cutter* cutter, ULong id) {
  static ULong words[4 + kMostInstructions * kInstructionWords + kMostAccesses];
  const UInt listed = cutter->instruction_count * kInstructionWords;
  words[0] = id;
  words[1] = cutter->flags;
  words[2] = cutter->instruction_count;
  words[3] = cutter->access_count;
  VG_(memcpy)(words + 4, cutter->instructions, 8 * listed);
  VG_(memcpy)(words + 4 + listed, cutter->accesses, 8 * cutter->access_count);
  put_message(kSegmentMessage, words, 4 + listed + cutter->access_count, NULL);
}

/* The cursor moves last, so a segment that a fault cuts short leaves nothing. */
static void end_segment(Cutter* cutter, UInt ending) {
  if (cutter->instruction_count == 0 && ending == 0) return;
  if (cutter->instruction_count == 0) list_instruction(cutter, 0);
  cutter->flags |= ending;
  if (cutter->flags & kOpensFrame) {
    put_word(cutter, plus(cutter, REGISTER(cutter, RSP), ending == kEndsInCall ? 8 : 0));
    put_word(cutter, REGISTER(cutter, RBP));
  }
  if (ending != 0) {
    put_word(cutter, plus(cutter, REGISTER(cutter, RSP), ending == kEndsInReturn ? -8 : 0));
  }
  if (ending == kEndsInReturn) put_word(cutter, REGISTER(cutter, RAX));
  describe_segment(cutter, next_segment);
  store_word(cutter, cutter->segment_word, constant(next_segment++));
  store(cutter, &cursor, plus(cutter, cutter->start, 8 * cutter->words));
  begin_segment(cutter);
}

static void add_statement(Cutter* cutter, const IRStmt* statement) {
  const IRTypeEnv* types = cutter->out->tyenv;
  switch (statement->tag) {
    case Ist_IMark:
      add_instruction(cutter, statement->Ist.IMark.addr, statement->Ist.IMark.len);
      break;
    case Ist_WrTmp: {
      IRExpr* value = statement->Ist.WrTmp.data;
      follow_sum(cutter, statement->Ist.WrTmp.tmp, value);
      if (value->tag != Iex_Load) break;
      add_access(cutter, value->Iex.Load.addr, sizeofIRType(value->Iex.Load.ty), False, NULL);
      break;
    }
    case Ist_Store:
      add_access(cutter, statement->Ist.Store.addr,
                 sizeofIRType(typeOfIRExpr(types, statement->Ist.Store.data)), True, NULL);
      break;
    case Ist_LoadG: {
      const IRLoadG* masked = statement->Ist.LoadG.details;
      IRType widened;
      IRType loaded;
      typeOfIRLoadGOp(masked->cvt, &widened, &loaded);
      add_access(cutter, masked->addr, sizeofIRType(loaded), False, masked->guard);
      break;
    }
    case Ist_StoreG: {
      const IRStoreG* masked = statement->Ist.StoreG.details;
      add_access(cutter, masked->addr, sizeofIRType(typeOfIRExpr(types, masked->data)), True,
                 masked->guard);
      break;
    }
    case Ist_CAS: {
      const IRCAS* swap = statement->Ist.CAS.details;
      const Int bytes = sizeofIRType(typeOfIRExpr(types, swap->dataLo)) * (swap->dataHi ? 2 : 1);
      if (!cutter->has_loaded) add_access(cutter, swap->addr, bytes, False, NULL);
      add_access(cutter, swap->addr, bytes, True, NULL);
      break;
    }
    case Ist_Dirty: {
      const IRDirty* call = statement->Ist.Dirty.details;
      if (call->mFx == Ifx_Read || call->mFx == Ifx_Modify) {
        add_access(cutter, call->mAddr, call->mSize, False, call->guard);
      }
      if (call->mFx == Ifx_Write || call->mFx == Ifx_Modify) {
        add_access(cutter, call->mAddr, call->mSize, True, call->guard);
      }
      break;
    }
    case Ist_Exit:
      /* Every aligned vector move has an exit for its fault. */
      if (statement->Ist.Exit.jk != Ijk_SigSEGV) end_segment(cutter, 0);
      break;
    default:
      break;
  }
}

static void report_unknown_instruction(Addr address) {
  ULong words[3] = {address};
  for (UInt i = 0; i < 16 && VG_(am_is_valid_for_client)(address + i, 1, VKI_PROT_READ); ++i) {
    ((UChar*)&words[1])[i] = ((const UChar*)address)[i];
  }
  put_message(kUnknownInstructionMessage, words, 3, NULL);
}

static void take_stored_result(void) {
  cursor[-1] = (Int)cursor[-1] == 0 ? *storing_call.result : 0;
  storing_call.stack_pointer = 0;
}

static void watch_return(Cutter* cutter) {
  IRDirty* call = unsafeIRDirty_0_N(0, "take", take_stored_result, mkIRExprVec_0());
  IRExpr* own = plus(cutter, REGISTER(cutter, RSP), -8);
  IRExpr* awaited = load(cutter, &storing_call.stack_pointer);
  call->guard = assign(cutter, Ity_I1, IRExpr_Binop(Iop_CmpEQ64, own, awaited));
  addStmtToIRSB(cutter->out, IRStmt_Dirty(call));
}

static void add_hook(Cutter* cutter, Addr address) {
  const Bool stores_result = is_hooked(STORING_HOOK(address));
  if (!stores_result && !is_hooked(address)) return;
  cutter->flags |= kHooked;
  put_word(cutter, REGISTER(cutter, RDI));
  put_word(cutter, REGISTER(cutter, RSI));
  put_word(cutter, REGISTER(cutter, RDX));
  if (!stores_result) return;
  store(cutter, &storing_call.stack_pointer, REGISTER(cutter, RSP));
  store(cutter, &storing_call.result, REGISTER(cutter, RDI));
}

static UInt ending_of(const IRSB* block) {
  if (block->jumpkind == Ijk_Call) return kEndsInCall;
  if (block->jumpkind == Ijk_Ret) return kEndsInReturn;
  return block->jumpkind == Ijk_Boring && block->next->tag != Iex_Const ? kEndsInJump : 0;
}

IRSB* instrument(VgCallbackClosure* closure, IRSB* in, const VexGuestLayout* layout,
                 const VexGuestExtents* extents, const VexArchInfo* host, IRType guest_word,
                 IRType host_word) {
  static Cutter cutter;
  cutter.out = deepCopyIRSBExceptStmts(in);
  cutter.sums = VG_(malloc)("stallprof.sums", (in->tyenv->types_used + 1) * sizeof(Sum));
  for (Int i = 0; i < in->tyenv->types_used; ++i) cutter.sums[i] = (Sum){i, 0};
  Int at = 0;
  /* Valgrind's own check for changed code. */
  while (at < in->stmts_used && in->stmts[at]->tag != Ist_IMark) {
    addStmtToIRSB(cutter.out, in->stmts[at++]);
  }
  make_room(&cutter);
  cutter.words = 0;
  begin_segment(&cutter);
  add_hook(&cutter, closure->nraddr);
  for (; at < in->stmts_used; ++at) {
    add_statement(&cutter, in->stmts[at]);
    addStmtToIRSB(cutter.out, in->stmts[at]);
  }
  end_segment(&cutter, ending_of(in));
  if (in->jumpkind == Ijk_Ret) watch_return(&cutter);
  if (in->jumpkind == Ijk_NoDecode) {
    addStmtToIRSB(cutter.out,
                  IRStmt_Dirty(unsafeIRDirty_0_N(0, "report", report_unknown_instruction,
                                                 mkIRExprVec_1(in->next))));
  }
  VG_(free)(cutter.sums);
  return cutter.out;
}
