<?xml version="1.0" encoding="utf-8"?>
<testsuites name="fnocheck">
  <testsuite name="fnocheck" tests="5" failures="2" errors="0" skipped="1" time="6.0" timestamp="2027-01-06T22:25:17+00:00">
    <testcase classname="picard" name="picard.semigroup_norm" time="0.017">
      <failure type="fail" message="‖S_N(t)‖: observed 1.00309, allowed 1 + 1.83926e-05">Picard paper, Assumption 3.1, (3) and (40): ‖S_N(t)‖ ≤ 1 on the sup norm at every time, t = 0 included. The norm is exact: it is the ℓ¹ norm of the response to one grid point.
float32 on cpu: ‖S_N(t)‖: observed 1.00309, allowed 1 + 1.83926e-05
fnocheck replay failing_report/cases/picard.semigroup_norm-25096acf92.json --subject picard.sharp_cutoff

float64 on cpu: ‖S_N(t)‖: observed 1.00309, allowed 1 + 3.4259e-14
fnocheck replay failing_report/cases/picard.semigroup_norm-b8b18188c7.json --subject picard.sharp_cutoff

      </failure>
    </testcase>
    <testcase classname="picard" name="picard.rate_time_step" time="0.864">
      <failure type="fail" message="F = -u**3 + u, d = 1: slope 0.000, 99% interval -0.000 to 0.000 (theory -2.000, allowed: -2.100 to -1.900)">Picard paper, Remark F.3: The error against the continuous iterate with the same cutoff falls exactly like h².
float64 on cpu: F = -u**3 + u, d = 1: slope 0.000, 99% interval -0.000 to 0.000 (theory -2.000, allowed: -2.100 to -1.900)
fnocheck replay failing_report/cases/picard.rate_time_step-75a1f0ab4e.json --subject picard.sharp_cutoff

      </failure>
    </testcase>
    <testcase classname="lattice" name="lattice.cuda_agreement" time="0.0">
      <skipped type="not-run" message="needs a CUDA device">Lattice paper, (3)-(4): On CUDA all four variants equal the network summed directly, also at 2¹³ points.
      </skipped>
    </testcase>
    <testcase classname="lattice" name="lattice.points" time="0.862">
    </testcase>
    <testcase classname="lattice" name="lattice.erratum_norms" time="0.141">
    </testcase>
  </testsuite>
</testsuites>
