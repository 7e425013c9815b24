"""Time to an event from baseline features: boosted trees and a linear model under the Cox likelihood."""
