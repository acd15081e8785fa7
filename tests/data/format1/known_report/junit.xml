<?xml version="1.0" encoding="utf-8"?>
<testsuites name="fnocheck">
  <testsuite name="fnocheck" tests="3" failures="0" errors="0" skipped="2" time="9.4" timestamp="2027-01-06T22:25:07+00:00">
    <testcase classname="spectral" name="spectral.linearity" time="1.451">
    </testcase>
    <testcase classname="spectral" name="spectral.modes" time="0.315">
      <skipped type="known" message="mode (1) does not pass (n_modes (3) on 3 points, real data)">The definition of a spectral layer: Every resolved mode with |k_j| &lt; n_modes[j]/2 on each axis passes, and none with |k_j| &gt; n_modes[j]/2 on some axis.
float64 on cpu: mode (1) does not pass (n_modes (3) on 3 points, real data)
fnocheck replay known_report/cases/spectral.modes-98c840107b.json --subject subject.py:Subject

      </skipped>
    </testcase>
    <testcase classname="spectral" name="spectral.cast" time="0.0">
      <skipped type="unsupported" message="the subject has no cast_layer">The definition of a spectral layer: A cast to the other precision and back keeps the operator, and after each the rounding is that of the new dtype.
      </skipped>
    </testcase>
  </testsuite>
</testsuites>
