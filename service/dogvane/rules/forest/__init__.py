"""The rule `forest`: trees and nearest neighbours on a window of rows, stacked with `auto`.

Start with `steps`. `members` joins `trees`, `boosting` and `neighbours`, which all read `window`.
"""
