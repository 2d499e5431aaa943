// Light or dark. The choice is kept in the browser; without one, the system's applies.

const THEME_KEY = "warren.theme";
const THEMES = { system: "System theme", light: "Light theme", dark: "Dark theme" };

function chosenTheme(): string {
  return localStorage.getItem(THEME_KEY) ?? "system";
}

export function applyTheme(): void {
  document.documentElement.dataset.theme = chosenTheme();
}

export function ThemePicker() {
  const choose = (theme: string) => {
    localStorage.setItem(THEME_KEY, theme);
    applyTheme();
  };
  return (
    <select
      aria-label="Theme"
      value={chosenTheme()}
      onChange={(event) => choose(event.currentTarget.value)}
    >
      {Object.entries(THEMES).map(([theme, label]) => (
        <option key={theme} value={theme}>
          {label}
        </option>
      ))}
    </select>
  );
}
