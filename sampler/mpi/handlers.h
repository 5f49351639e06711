// What the wrappers do: each of these forwards one kind of call, and counts what it moved.
// table.h says which functions it serves.
#pragma once

#include "sampler/mpi/invocation.h"

namespace stallprof::sampler::mpi {

extern bool is_running;  // Between MPI_Init and MPI_Finalize.

void NoteLoss(recording::LossRecord::Cause cause);

using Handler = void(Invocation&);

// set_up.cc
Handler Time, Initialize, Finalize, Derive, DeriveCartesian, Duplicate, Assemble, FreeCommunicator;

// point_to_point.cc
Handler Send, Receive, SendReceive, SendReceiveInPlace, SendPartitions, ReceivePartitions, Probe,
    TryProbe, Match, TryMatch, ReceiveMatched;

// requests.cc
Handler Start, StartAll, Wait, Test, WaitAll, TestAll, WaitAny, TestAny, CompleteSome, Poll,
    FreeRequest;

// collectives.cc
Handler Barrier, Broadcast, Reduce, AllReduce, Scan, ReduceScatter, ReduceScatterBlock, Gather,
    GatherV, Scatter, ScatterV, AllGather, AllGatherV, AllToAll, AllToAllV, AllToAllW,
    NeighborGather, NeighborGatherV, NeighborToAll, NeighborToAllV, NeighborToAllW;

// one_sided.cc
Handler CreateWindow, AllocateWindow, FreeWindow, Fence, Put, Get, GetAccumulate, FetchAndOp,
    CompareAndSwap, Expose, StartAccess, EndAccess, EndExposure, TryEndExposure, LockOne, UnlockOne,
    LockAll, UnlockAll;

// files.cc
Handler Read, Write, StartRead, BeginRead, BeginWrite;

}  // namespace stallprof::sampler::mpi
