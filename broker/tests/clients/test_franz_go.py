"""franz-go's own tests of its package `kgo`, built from its Go module, pass against three nodes."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.waiting import run

# franz-go's own default is 500,000.
RECORDS = os.environ.get("KGO_TEST_RECORDS", "20000")
TIMEOUT_S = 600
FEWEST_PASSES = 120

# What is not started.
LEFT_OUT = {
    "is a unit test that uses no broker, and aims a client at a port that it takes to be closed": [
        "TestAuditFailedRecordSentinels",
        "TestAuditFlushNotStarvedByPromiseChain",
        "TestAuditFlushWokenByBlockedProduceCancel",
        "TestAuditFullPromiseRingBoundAndConvergence",
        "TestAuditPurgeVsProduceUnknownTopicNoOrphan",
        "TestAuditShareLeaveWaitsForInflightMigration",
        "TestAuditShareMetadataMigrationWaitsForLeave",
        "TestAuditShareMoveCollapseMarksCursorUnusable",
        "TestAuditTxnRecheckRewindUnmarksAddedToTxn",
        "TestCanceledProduceRequestNotFailing",
        "TestCreateReqSkipsPendingSeqResetWithInflight",
        "TestMergeBacklog",
        "TestMergeBacklogDiscard",
        "TestMergeBacklogHeadTooBig",
        "TestMergeBacklogMaxDecompressed",
        "TestMergeSpanSwept",
        "TestMergeStagesOnFreshSink",
        "TestMergeUnsupportedWaitsForInflight",
        "TestOptValuesCoversEveryOption",
        "TestOptValuesTxnIDAndShare",
        "TestProduceRequestCount",
        "TestRackAwarePartitioning",
        "TestReadersWaitForFirstPartitions",
        "TestRenumber",
        "TestUndoStagedBatchesAfterFailAllRecords",
        "TestUndoStagedBatchesWithInflight",
    ],
}
# What is started and then skips itself. No other test may.
SKIP_THEMSELVES = {
    "needs SASL": ["TestOAuthAuth", "TestSCRAMAuth", "TestSCRAMAuthBadCredentials"],
    "needs KIP-848 groups": [
        "Test848RegexBrokerResolves",
        "TestGroupETL/range/848",
        "TestGroupETL/sticky/848",
        "TestGroupETL/sticky/848/static",
        "TestGroupSimple/848",
        "TestTxnEtl/range/848",
        "TestTxnEtl/sticky/848",
        "TestTxnEtl/sticky/848/static",
    ],
    "needs share groups": [
        "TestConsumeRegexShareSkipsInternal",
        "TestShareGroup",
        "TestShareGroupAckOnClose",
        "TestShareGroupETL",
        "TestShareGroupOffsetsAdmin",
    ],
    "needs a broker that does not advertise Produce v2, which Apache Kafka 4.4 does too": [
        "TestIssueProduceBrokerTooOldFailsRecords"
    ],
}


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.mark.slow
def test_franz_gos_own_tests_pass(cluster: Cluster, go_programs: Path, tmp_path: Path) -> None:
    program = go_programs / "kgo.test"
    left_out = {name for names in LEFT_OUT.values() for name in names}
    skipped = {name for names in SKIP_THEMSELVES.values() for name in names}
    every = set(run(program, "-test.list=^Test").decode().split())
    assert left_out <= every

    # Its tests mostly wait, so more of them run at once than there may be cores.
    flags = ["-test.v", "-test.parallel=8", f"-test.timeout={TIMEOUT_S}s"]
    flags.append(f"-test.skip=^({'|'.join(sorted(left_out))})$")
    env = {"KGO_SEEDS": cluster.bootstrap, "KGO_TEST_RF": "3", "KGO_TEST_RECORDS": RECORDS}
    log = tmp_path / "clients.log"
    with log.open("wb") as stderr:
        done = subprocess.run(
            [program, *flags], stdout=subprocess.PIPE, stderr=stderr, env=env, cwd=tmp_path
        )
    report = done.stdout.decode(errors="replace")
    print(re.sub(r"^(=== | *--- PASS|.*: deleting ).*\n", "", report, flags=re.MULTILINE))

    def named(outcome: str) -> set[str]:
        return set(re.findall(rf"^\s*--- {outcome}: (\S+)", report, re.MULTILINE))

    assert not named("FAIL")
    assert done.returncode == 0, f"see {log}"
    assert named("SKIP") == skipped
    passed = named("PASS") & every
    assert passed == every - left_out - skipped
    assert len(passed) >= FEWEST_PASSES
