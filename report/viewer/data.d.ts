// The data in a page, as report/page/ writes them. Page and data are made together, so this is no
// promise to users. An id is an index into its list, or -1 for none. Times are microseconds.

type Cell = string | number | boolean | null;

interface Column {
  key: string;
  heading: string;
  type: "text" | "file" | "count" | "number" | "share" | "change" | "seconds" | "bytes" | "flag";
  shown: boolean;
  ifNull: string;
}

interface Table {
  columns: Column[];
  rows: Cell[][];
  details: string[][];
  notes: string[];
}

/** Each number is the difference from the one before, until `openRun` has added them up. */
type Steps = number[];

interface CodeFunction {
  name: string;
  module: number;
  file: number;
  line: number;
}

interface Code {
  files: string[];
  modules: string[];
  functions: CodeFunction[];
  loops: { name: string; parent: number; function: number; file: number; line: number }[];
  places: { function: number[]; file: number[]; line: number[]; loop: number[] };
  /** Call paths. Each comes just before those under it. */
  nodes: { parent: Steps; place: number[] };
}

interface Bucket {
  name: string;
  variable: string;
  kind: string;
  site: string;
  file: number;
  line: number;
  bytes: number | null;
  isSizeEstimated: boolean;
}

/** See analysis/page/measure.h. */
interface Measure {
  name: string;
  kind: "sampled" | "counted" | "calls" | "waits";
  depth: number;
  isInSeconds: boolean;
  isByLatency: boolean;
  count: number;
  dataNotes: string[];
  estimatedBuckets: number[];
  spots: { node: Steps; bucket: number[]; field: number[]; weight: number[]; charge: number[] };
  entries: { lane: Steps; time: Steps; spot: number[]; weight: number[]; factor: number[] };
}

interface Group {
  name: string;
  host: string;
  firstRank: number | null;
  lastRank: number | null;
}

interface Track {
  name: string;
  unit: string;
  curves: { group: number; values: (number | null)[] }[];
}

interface ProfileData {
  kind: "profile";
  name: string;
  command: string;
  seconds: number;
  summary: {
    headline: string;
    lines: string[];
    findings: { text: string; view: string }[];
    data: Table;
    code: Table;
    mpi: Table;
    regions: Table;
    notes: string[];
  };
  tables: Record<string, Table>;
  code: Code;
  buckets: Bucket[];
  fields: { name: string; type: string; offset: number; bytes: number }[];
  measures: Measure[];
  mainMeasure: number;
  dataMeasure: number;
  groups: Group[];
  lanes: { name: string; shortName: string; group: number; isIdle: boolean }[];
  laneTimes: Table;
  laneRegions: Table;
  tracks: Track[];
  trace: {
    sites: { name: string; kind: string }[];
    calls: { lane: Steps; site: number[]; time: Steps; length: number[] };
    messages: { from: number[]; to: number[]; time: Steps; length: number[] };
  };
  matrix: Table;
  matrixBlock: number;
  /** Null under --no-source. */
  sources: { file: number; lines: [number, string][]; notes: string[] }[] | null;
  reductions: string[];
}

interface ComparisonData {
  kind: "comparison";
  names: string[];
  runs: Table;
  functions: Table;
  /** By view, if there are just two runs. */
  differences: Record<string, { lines: string[]; table: Table }>;
}
