# participants.tsv of the Dallas Lifespan Brain Study: a row for each person, with three waves side by side.
name: dlbs
waves: [1, 2, 3]
keep:
  AgeCog_W1: {min: 60}
columns:
  subject: participant_id
  month: {from: "CogW1toW{wave}", unit: years}
  baseline_age: AgeCog_W1
  sex: Sex
  education: EduYrsEstCap
  mmse: "MMSE_W{wave}"
rules:
  people: Those aged 60 and over at the first wave.
