"""The rule `forest`: trees and nearest neighbours on a window of rows, stacked with `auto`."""
