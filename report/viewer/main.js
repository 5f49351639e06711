import { openRun } from "./model/run.js";
import { filterBar } from "./parts/filter_bar.js";
import { startShell } from "./parts/shell.js";
import { callsTab } from "./tabs/calls.js";
import { changeFlameTab, differenceTab, runsTab } from "./tabs/comparison.js";
import { dataTab } from "./tabs/data.js";
import { flameTab } from "./tabs/flame.js";
import { mpiTab } from "./tabs/mpi.js";
import { ranksTab } from "./tabs/ranks.js";
import { rooflineTab } from "./tabs/roofline.js";
import { sourceTab } from "./tabs/source.js";
import { summaryTab } from "./tabs/summary.js";
import { tablesTab } from "./tabs/tables.js";
import { timelineTab } from "./tabs/timeline.js";
import { topologyTab } from "./tabs/topology.js";

/** @returns {Promise<ProfileData | ComparisonData>} */
async function unpackData() {
  const packed = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

/** @param {ProfileData} data */
function showProfile(data) {
  const run = openRun(data);
  const views = {
    Summary: summaryTab,
    Calls: callsTab,
    Flame: flameTab,
    Data: dataTab,
    Source: sourceTab,
    Timeline: timelineTab,
    Ranks: ranksTab,
    Roofline: rooflineTab,
    ...(run.tables.mpi.rows.length > 0 && { MPI: mpiTab }),
    ...(run.groups.length > 1 && run.groups[0].firstRank !== null && { Topology: topologyTab }),
    Tables: tablesTab,
  };
  const tabs = Object.fromEntries(
    Object.entries(views).map(([label, view]) => [label, () => view(run)]),
  );
  startShell({ title: run.name, tabs, controls: () => filterBar(run) });
}

/** @param {ComparisonData} data */
function showComparison(data) {
  const ofTwo = { Difference: () => differenceTab(data), Flame: () => changeFlameTab(data) };
  startShell({
    title: data.names.join(data.names.length === 2 ? " against " : ", "),
    tabs: { ...(data.names.length === 2 && ofTwo), Runs: () => runsTab(data) },
  });
}

const pageData = await unpackData();
if (pageData.kind === "profile") showProfile(pageData);
else showComparison(pageData);
